"""The what-if's filters and `plan`'s verdicts beside what really happens, on random clusters."""
