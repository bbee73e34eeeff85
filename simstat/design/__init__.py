"""From frames, arrays and formulas to one validated design."""
