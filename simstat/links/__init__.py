"""The increasing link: its bases, its fitting and its evaluation."""
