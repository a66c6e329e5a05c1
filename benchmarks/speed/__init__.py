"""`make bench`: our runner beside its peers, in one run. docs/evidence.md has the figures.

    python -m benchmarks.speed [--only MEASURE]

Each tool has its own virtual environment under .models/bench, with telemetry off. The tools take
turns in a shuffled order, and a figure is the median of its rounds. A run of over 30 s is made
once. A machine's speed wanders, so read the ratios.

throughput  One exact-match metric, the whole process from start to exit, 9 rounds. Every tool must
            report the same mean. "Tuned" pydantic-evals has an async task, 50 at a time, and no
            progress bar; by default it runs the plain function that the gate gets. The gate also
            saves each output for --evalgate-resume.
fresh       The same with no bytecode but pip's, as in a new CI job.
async       Cases of 100 ms, 50 at a time, from the first call to the end of the last, 9 rounds.
start       The whole process for one plain test, 100 rounds, against an environment with all of
            the gate's dependencies. The ratio is taken within each round.
stopping    The mean of 40 gates with normal noise and early_stop=True. The drop and the control's
            effect are dz 1.
growth      The instant cases at both sizes, 3 rounds.
gates       Red gates of 300 cases with long contexts, with and without report files.
"""
