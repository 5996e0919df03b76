from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import Any, Unpack

from troupe import _native
from troupe.graph import PathLike
from troupe.options import EncodeOptions
from troupe.records import Encoding, PaddedEncodings

Text = str | tuple[str, str]
"""One text, or a pair."""


class Tokenizer:
    """Turns text into a model's token ids, and back. Any number of threads may use it at once."""

    def __init__(self, path: PathLike) -> None:
        """Reads a tokenizer.json, or the one in a folder. It pickles as that path."""
        self._native = _native.Tokenizer.load(os.fsencode(path))
        self._path: str | None = os.path.abspath(path)

    @classmethod
    def _of(cls, native: _native.Tokenizer) -> Tokenizer:
        tokenizer = cls.__new__(cls)
        tokenizer._native, tokenizer._path = native, None
        return tokenizer

    def encode(self, text: Text, **options: Unpack[EncodeOptions]) -> Encoding:
        return self._native.encode([text], options)[0]

    def encode_batch(
        self, texts: Iterable[Text], **options: Unpack[EncodeOptions]
    ) -> list[Encoding]:
        return self._native.encode(texts, options)

    def encode_padded(
        self, texts: Iterable[Text], pad_id: int = 0, **options: Unpack[EncodeOptions]
    ) -> PaddedEncodings:
        """Arrays with a row for each text, padded at the end to the longest."""
        return self._native.encode_padded(texts, pad_id, options)

    def decode(self, ids: Iterable[int], *, skip_special_tokens: bool = True) -> str:
        return self._native.decode(ids, skip_special_tokens)

    def decode_stream(
        self, ids: Iterable[int], *, skip_special_tokens: bool = True
    ) -> Iterator[str]:
        """The text in pieces of whole characters, each as soon as its tokens have come."""
        stream = _native.DecodeStream(self._native, skip_special_tokens)
        yield from filter(None, map(stream.next, ids))
        if rest := stream.finish():
            yield rest

    def id_of(self, token: str) -> int | None:
        return self._native.id_of(token)

    def token_of(self, id: int) -> str | None:
        return self._native.token_of(id)

    def __len__(self) -> int:
        """One more than the highest id."""
        return self._native.size()

    def __reduce__(self) -> tuple[Any, ...]:
        if self._path is None:
            raise TypeError("a generator's tokeniser cannot be pickled; pickle the generator")
        return Tokenizer, (self._path,)
