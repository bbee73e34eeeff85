# Every tolerance is relative, so that the units of X and y do not matter.

# Capacities are lowered by up to this share, each by its own, so that no pivot is degenerate and
# none can recur. The multipliers stay feasible, and the duality gap grows by no more than this.
cdef double PERTURBATION = 1e-10
# Violations are let stand if repairing them all would cost this share of the objective.
cdef double ACCURACY = 1e-10
# A violation below this share of the pair's own cost is rounding error, and is not priced.
cdef double ROUNDING = 1e-13
# The final w is lengthened by this share. That absorbs such errors in separable data, where a
# large C would otherwise charge heavily for them.
cdef double STRETCH = 1e-12
# A multiplier that falls at less than this share of the fastest rate is not really falling.
cdef double PIVOT = 1e-12
# A remainder is orthogonalised again if this share of it still lies in the span.
cdef double OVERLAP = 1e-10
# Everything is rebuilt once exchanges have multiplied a column's error variance by this.
cdef double DRIFT = 1e6
# A pair that costs this many times the usual is kept out of the basis where there is a choice.
cdef double OUTLYING = 1e3
# The plane under a tile's slacks is fitted with its variances multiplied by this. Any slopes give
# a valid bound, and the ridge keeps them finite on tied or collinear rows.
cdef double TILE_RIDGE = 1.001
# Added to a sum of squares that may be zero before dividing by it.
cdef double TINY = 1e-150
