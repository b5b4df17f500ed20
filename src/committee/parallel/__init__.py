"""The thread budget, and the executor that runs tasks on threads, joblib or Dask."""
