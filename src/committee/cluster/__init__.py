"""Work on a Dask cluster. Only `backend` and `lazy` may be imported where Dask is not installed."""
