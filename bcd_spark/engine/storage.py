"""A path on the driver's disk or on any Hadoop file system, behind one small interface."""

import glob
import os
import re
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bcd_spark.errors import InputError

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


class Folder(ABC):
    """A file or folder, which need not exist. Failures raise OSError."""

    uri: str  # absolute, with its scheme

    def __str__(self) -> str:
        return self.uri.removeprefix("file:")

    @property
    def name(self) -> str:
        return self.uri.rsplit("/", 1)[1]

    @property
    def pattern(self) -> str:
        """The path for Spark's readers, which would take brackets and stars for wildcards."""
        return re.sub(r"([\\{}\[\]*?])", r"\\\1", self.uri)

    def holds(self, other: "Folder") -> bool:
        """Whether `other` is this path or lies under it."""
        return f"{other.uri}/".startswith(f"{self.uri.rstrip('/')}/")

    def write_whole(self, data: bytes) -> None:
        """Write a new file so that no reader sees part of it."""
        draft = self.parent / f".{self.name}.{uuid.uuid4().hex}"
        try:
            draft.write(data)
            draft.rename(self)
        finally:
            draft.delete()

    def require_writable(self, option: str) -> None:
        """Try to create a file in this folder, and remove it again."""
        folder, name, new = self, f".probe-{uuid.uuid4().hex}", False
        try:
            new = not self.exists()
            # On a shared store, access is often granted only below the folder itself.
            while isinstance(folder, LocalFolder) and not folder.exists():
                folder = folder.parent
            (folder / name).write(b"probe")
        except OSError as error:
            raise InputError(
                f"{self} cannot be written ({error}). Mend that, or choose another {option}."
            ) from None
        finally:
            with suppress(OSError):
                (folder / name).delete()
                if new and not self.names():
                    self.delete()

    @abstractmethod
    def __truediv__(self, name: str) -> "Folder": ...

    @property
    @abstractmethod
    def parent(self) -> "Folder": ...

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def is_folder(self) -> bool: ...

    @abstractmethod
    def names(self) -> list[str]:
        """What the folder holds, sorted; nothing if there is no such folder."""

    @abstractmethod
    def listing(self) -> list[tuple[str, int, int]]:
        """The URI, size and time in milliseconds of this file or of every file below, sorted."""

    @abstractmethod
    def matches(self) -> list["Folder"]:
        """What this path matches when it is taken for a pattern, sorted."""

    @abstractmethod
    def read(self, most: int | None = None) -> bytes:
        """The file's content, or its first `most` bytes."""

    @abstractmethod
    def write(self, data: bytes) -> None:
        """Create or replace the file, and the folders above it."""

    @abstractmethod
    def make(self) -> None:
        """Create the folder, and those above it."""

    @abstractmethod
    def rename(self, target: "Folder") -> None:
        """Move within one file system. Raises FileExistsError if `target` is taken."""

    @abstractmethod
    def delete(self) -> None:
        """Remove the file or the whole folder, if it is there."""


def locate(path: "str | os.PathLike[str] | Folder", spark: "SparkSession | None" = None) -> Folder:
    """With a session, a path without a scheme is on Hadoop's default file system, as for Spark."""
    if isinstance(path, Folder):
        return path
    if spark is not None:
        hadoop = spark._jsparkSession.sessionState().newHadoopConf()
        return locate_in_hadoop(path, spark._jvm, hadoop)
    if re.match(r"(?!file:)[a-z][a-z0-9+.-]+:/", text := _text(path)):
        raise InputError(f"{text} is not a local path. Pass a Spark session to reach it.")
    return LocalFolder(Path(re.sub(r"^file:(//)?", "", text)).resolve())


def locate_in_hadoop(path: "str | os.PathLike[str]", jvm: Any, configuration: Any) -> Folder:
    text = _text(path)
    try:
        with _os_errors():
            found = jvm.org.apache.hadoop.fs.Path(text)
            system = found.getFileSystem(configuration)
            folder = HadoopFolder(jvm, system, system.makeQualified(found))
    except OSError as error:
        raise InputError(
            f"Spark cannot open {text}: {error}. If its connector is missing, add it with "
            "--packages or --jars: hadoop-aws for s3a:, hadoop-azure for abfss:, "
            "gcs-connector for gs:."
        ) from None
    # Hadoop's local file system forks a shell for every file and leaves checksum files behind.
    return locate(folder.uri) if folder.uri.startswith("file:") else folder


def _text(path: "str | os.PathLike[str]") -> str:
    if not os.fspath(path):
        raise InputError("A path is empty. If it comes from a variable, check that it is set.")
    return os.path.expanduser(path)


def is_local(spark: "SparkSession") -> bool:
    """Whether the executors share the driver's machine, and so its disk."""
    return str(spark.sparkContext.master).startswith("local")


def write_frame(frame: "DataFrame", folder: Folder, **options: str) -> None:
    """Write Parquet files, and stop if any executor wrote to a disk that only it can see."""
    frame.write.mode("overwrite").options(**options).parquet(folder.uri)
    spark = frame.sparkSession
    if isinstance(folder, LocalFolder) and not is_local(spark):
        arrived = spark.read.schema(frame.schema).parquet(folder.pattern)
        if arrived.count() != frame.count():
            raise InputError(
                f"Some of the executors' files in {folder} did not reach the driver. "
                "Put --output and --scratch on storage that every machine shares."
            )


class LocalFolder(Folder):
    def __init__(self, path: Path) -> None:
        self.path, self.uri = path, f"file:{path.as_posix()}"

    def __truediv__(self, name: str) -> "LocalFolder":
        return LocalFolder(self.path / name)

    @property
    def parent(self) -> "LocalFolder":
        return LocalFolder(self.path.parent)

    def exists(self) -> bool:
        return self.path.exists()

    def is_folder(self) -> bool:
        return self.path.is_dir()

    def names(self) -> list[str]:
        return sorted(os.listdir(self.path)) if self.is_folder() else []

    def listing(self) -> list[tuple[str, int, int]]:
        if self.is_folder():
            return [file for name in self.names() for file in (self / name).listing()]
        status = self.path.stat()
        return [(self.uri, status.st_size, status.st_mtime_ns // 1_000_000)]

    def matches(self) -> list[Folder]:
        return [LocalFolder(Path(match)) for match in sorted(glob.glob(str(self.path)))]

    def read(self, most: int | None = None) -> bytes:
        with self.path.open("rb") as file:
            return file.read(most)

    def write(self, data: bytes) -> None:
        self.parent.make()
        self.path.write_bytes(data)

    def make(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)

    def rename(self, target: Folder) -> None:
        assert isinstance(target, LocalFolder)
        try:
            # A rename would replace a file that a rival has just put there. A link never does.
            os.link(self.path, target.path)
        except OSError:  # the name is taken, or this is a folder, or the disk has no links
            if target.exists():
                raise FileExistsError(f"{target} exists") from None
            self.path.rename(target.path)
        else:
            self.path.unlink()

    def delete(self) -> None:
        if self.is_folder() and not self.path.is_symlink():
            shutil.rmtree(self.path)
        elif os.path.lexists(self.path):
            self.path.unlink()


class HadoopFolder(Folder):
    def __init__(self, jvm: Any, system: Any, path: Any) -> None:
        self._jvm, self._system, self._path = jvm, system, path
        self.uri = path.toString()

    def __truediv__(self, name: str) -> "HadoopFolder":
        path = self._jvm.org.apache.hadoop.fs.Path(f"{self.uri.rstrip('/')}/{name}")
        return HadoopFolder(self._jvm, self._system, path)

    @property
    def parent(self) -> "HadoopFolder":
        return HadoopFolder(self._jvm, self._system, self._path.getParent() or self._path)

    def exists(self) -> bool:
        with _os_errors():
            return self._system.exists(self._path)

    def is_folder(self) -> bool:
        with _os_errors():
            return self._system.isDirectory(self._path)

    def names(self) -> list[str]:
        with _os_errors():
            found = self._system.listStatus(self._path) if self.is_folder() else []
            return sorted(status.getPath().getName() for status in found)

    def listing(self) -> list[tuple[str, int, int]]:
        found = []
        with _os_errors():
            files = self._system.listFiles(self._path, True)
            while files.hasNext():
                file = files.next()
                found.append((file.getPath().toString(), file.getLen(), file.getModificationTime()))
        return sorted(found)

    def matches(self) -> list[Folder]:
        with _os_errors():
            paths = [status.getPath() for status in self._system.globStatus(self._path) or []]
        return [HadoopFolder(self._jvm, self._system, path) for path in paths]

    def read(self, most: int | None = None) -> bytes:
        with _os_errors():
            size = self._system.getFileStatus(self._path).getLen()
            stream = self._system.open(self._path)
            try:
                io = self._jvm.org.apache.commons.io.IOUtils
                return bytes(io.toByteArray(stream, size if most is None else min(most, size)))
            finally:
                stream.close()

    def write(self, data: bytes) -> None:
        with _os_errors():
            stream = self._system.create(self._path, True)
            try:
                for start in range(0, len(data), 8 << 20):
                    stream.write(data[start : start + (8 << 20)])
            finally:
                stream.close()

    def make(self) -> None:
        with _os_errors():
            if not self._system.mkdirs(self._path):
                raise OSError(f"could not create {self}")

    def rename(self, target: Folder) -> None:
        assert isinstance(target, HadoopFolder)
        with _os_errors():
            if target.exists() or not self._system.rename(self._path, target._path):
                raise (FileExistsError if target.exists() else OSError)(f"could not write {target}")

    def delete(self) -> None:
        with _os_errors():
            self._system.delete(self._path, True)


@contextmanager
def _os_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # PySpark wraps some Java exceptions in its own, and py4j wraps the rest.
        java = getattr(error, "java_exception", None) or getattr(error, "_origin", None)
        if java is None:
            raise
        kind = java.getClass().getSimpleName()
        known = {"FileNotFoundException": FileNotFoundError}
        known |= {"FileAlreadyExistsException": FileExistsError}  # type: ignore[dict-item]
        raise known.get(kind, OSError)(f"{kind}: {java.getMessage()}") from None
