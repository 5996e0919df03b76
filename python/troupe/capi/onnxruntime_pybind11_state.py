"""Troupe's exceptions, under ONNX Runtime's names."""

from troupe.errors import Error, InvalidArgumentError, NotFoundError, UnimplementedError

Fail = RuntimeException = EPFail = Error
InvalidArgument = InvalidGraph = InvalidProtobuf = InvalidArgumentError
NoSuchFile = NotFoundError
NotImplemented = UnimplementedError
