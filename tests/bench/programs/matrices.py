"""Usage: matrices.py SECONDS"""

import sys
import time

import numpy

matrix = numpy.random.default_rng(1).random((400, 400))
while time.process_time() < float(sys.argv[1]):
    for each in matrix, matrix.astype("float32"), matrix + 1j:
        numpy.linalg.solve(each, each @ each)
    numpy.linalg.svd(matrix[:150, :150])
    numpy.fft.fft2(matrix)
