# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""The work on small matrices between passes over the rows.

A small fit does it hundreds of times, and would spend most of its time in calling NumPy.
"""

from libc.math cimport fabs, isfinite, log, pow, sqrt
from libc.string cimport memcpy

include "arrays.pxi"
include "splines.pxi"
include "steps.pxi"
include "bends.pxi"
