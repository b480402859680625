"""What the tests give a real Prometheus to scrape, and how they ask it."""

import json

import urllib3

GIB = 2**30


def job(name, url, path="/metrics", **labels):
    return {
        "job_name": name,
        "metrics_path": path,
        "honor_labels": True,
        "static_configs": [{"targets": [url.removeprefix("http://")], "labels": labels}],
    }


def line(name, value, /, **labels):
    return f"{name}{{{','.join(f'{key}={json.dumps(text)}' for key, text in labels.items())}}} {value}"


def node_exporter(seconds, cores, gib, **labels):
    for cpu in range(8):
        for mode, share in {"user": cores / 16, "system": cores / 16, "idle": 1 - cores / 8}.items():
            yield line("node_cpu_seconds_total", share * seconds, cpu=str(cpu), mode=mode, **labels)
    yield line("node_memory_MemTotal_bytes", 32 * GIB, **labels)
    yield line("node_memory_MemAvailable_bytes", (32 - gib) * GIB, **labels)


def query(url, promql):
    answer = urllib3.request("GET", f"{url}/api/v1/query", fields={"query": promql}).json()
    assert answer["status"] == "success", answer
    return answer["data"]["result"]
