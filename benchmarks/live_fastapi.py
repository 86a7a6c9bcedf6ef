"""A cache as a Python team would usually write it: FastAPI, with the results in Redis."""

import sys

import httpx
import redis.asyncio
import uvicorn
from fastapi import FastAPI, Response

port, redis_port, upstream = sys.argv[1:]
app, store = FastAPI(), redis.asyncio.Redis(host="127.0.0.1", port=int(redis_port))
client = httpx.AsyncClient(base_url=upstream, trust_env=False)


@app.get("/f/{key:path}")
async def cached(key: str) -> Response:
    if (result := await store.get(key)) is None:
        result = (await client.get(f"/{key}")).content
        await store.set(key, result)
    return Response(result, media_type="application/octet-stream")


uvicorn.run(app, host="127.0.0.1", port=int(port), log_level="warning", access_log=False)
