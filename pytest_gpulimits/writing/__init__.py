"""`--gpu-write-checks`: turn the calls that a library's tests make into checks of its ops.

watching/       in each process that runs tests: wrap the package, and see its calls
describing.py   a call -> an `ExampleCall`: the lines of a test, and the values of its arrays
choosing.py     which tests to run, and which of their calls to keep
folder.py       in the main process: add those to the folder of checks
source.py       lay out Python code
data/           the files that hold the arrays' values, and `SavedArrays`, which reads them
"""
