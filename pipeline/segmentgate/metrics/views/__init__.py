"""Views map cells to cells: at a threshold, in the top k, unweighted, with unanswered rows. None knows a variance."""
