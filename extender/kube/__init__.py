"""Talking to the API server: connecting, watching, listing, binding, evicting and leases."""
