"""`samewise serve`: an HTTP API and a review page over a `Gallery`. Every verdict and correction is the gallery's."""
