"""NVIDIA's compute-sanitizer: run one call of a test under it, and read what it reports.

The sanitizer must start the process that it checks, and an op cannot be sent to another process.
So the test is run again, by a pytest of its own that ends as soon as the call has been made.

    running.py                starts that process, and waits for it
    job.py                    what it is asked to do, and how it answers
    reports.py                reads the sanitizer's log
    hooks/under_sanitizer.py  is that process
"""
