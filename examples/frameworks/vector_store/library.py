"""A local Qdrant store of help pages and of notes about the customer. Run this file once to fill it."""

import re
import zlib

from qdrant_client import QdrantClient, models

FOLDER = "qdrant-data"
SIZE = 64
PAGES = [
    "Returns are free within 30 days.",
    "Shipping takes three working days.",
    "The warranty covers two years.",
]


def embed(text: str) -> list[float]:
    """Counts of hashed words, in place of a model."""
    vector = [0.0] * SIZE
    for word in re.findall(r"\w+", text.lower()):
        vector[zlib.crc32(word.encode()) % SIZE] += 1
    return vector


def point(id: int | str, text: str) -> models.PointStruct:
    return models.PointStruct(id=id, vector=embed(text), payload={"text": text})


if __name__ == "__main__":
    client = QdrantClient(path=FOLDER)
    for collection in ("pages", "notes"):
        client.create_collection(collection, models.VectorParams(size=SIZE, distance=models.Distance.COSINE))
    client.upsert("pages", [point(number, text) for number, text in enumerate(PAGES)])
    client.close()
