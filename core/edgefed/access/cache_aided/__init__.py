"""The model, the forecasts and the learners of the cache-aided NOMA paper."""
