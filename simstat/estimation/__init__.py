"""Running a fit on a design, and the record of what it found."""
