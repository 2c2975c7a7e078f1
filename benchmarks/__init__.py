"""Times each workload beside its peers. docs/benchmarks.md has the method and the results."""
