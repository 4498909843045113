"""The collector: a server that receives OTLP over HTTP and gRPC, and answers queries.

`serve` starts it. `app` and `grpc_server` are the transports, which share `ingest`, `auth`,
`errors` and `metrics`. The dashboards also use `access`, `sign_in` and `sockets`.
"""
