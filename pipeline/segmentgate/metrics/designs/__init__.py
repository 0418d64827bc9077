"""How the rows were drawn, and so how sure an estimate is. `estimator.Design` is that of independent rows."""
