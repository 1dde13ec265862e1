"""Queries over HTTP, and the web console, beside a wire server whose rules and limits they share.

`service` and `connections` run uvicorn; `app` has the routes, behind `guard` and `logins`. A
request that needs a session is a `Visit`, in which `queries` runs statements on a thread, and
`replies` sends what `formats` makes of their rows. The console is static, and uses only /query.
"""
