"""A server for version 3 of PostgreSQL's protocol.

`frontend`, `backend` and `rows` turn bytes into messages and back, and see no socket. `startup`
(with `scram`) admits a client, and `queries` answers it from then on. `connection` joins those
to a `channel`, `loop` decides which thread serves it when, and `server` listens.
"""
