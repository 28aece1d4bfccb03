"""What an HTTP request means, whether Twice captured it or another tracer did."""
