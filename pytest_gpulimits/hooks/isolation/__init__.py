"""Keep a run going after its process has faulted, crashed or hung.

A run is a series of pytest sessions, each in its own process. Each session records what it has done
in a *history*. When one cannot go on, a *supervisor* starts a *child* and gives it the history. The
child collects again, replays the earlier reports, and runs the remaining tests. So the last session
sees the whole run, and it alone prints the summary and decides the exit status.

With --gpu-isolate or --gpu-timeout, the process that the user started is the supervisor from the
start, and loads no conftest.py. Without them it runs the first session itself, and becomes the
supervisor only if that session has to hand over, as it does after a GPU fault.

In the supervisor:                                In a session:
    start.py        when to supervise                 recording.py   write the history; hand over
    taking_over.py  start to, after a session         early_exit.py  stay alive to take over
    supervisor.py   start children until one ends     child.py       a child's entry point
    process.py      one child process                 resuming.py    replay; report a dead test
    signals.py      SIGINT and SIGTERM                matching.py    find the tests again
    deadline.py     a time limit                      stopping.py    report stopped tests
    workers.py      pass xdist's messages on          attempts.py    under xdist, count one attempt

Both sides use history.py for the events that they exchange, link.py for their other messages,
origin.py for how a child is to start, and preloading.py to get the next child ready ahead of time.
"""
