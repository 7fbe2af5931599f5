"""Reads delimited text with Spark, so that no row is dropped or misread in silence.

Spark's CSV reader alone would pad short rows, cut long ones, split quoted line breaks and turn
bytes of another encoding into U+FFFD, which merges distinct ids. So lines are read first and parsed
second, and a line with any of these faults goes on to the row checks, marked as bad.
"""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import compress
from operator import and_

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql

from bcd_spark.errors import InputError
from bcd_spark.tables.checks import FAULT, LINE
from bcd_spark.tables.files import Files
from bcd_spark.tables.layout import SAMPLE_LINES, Layout, find_layout
from bcd_spark.tables.roles import Columns, TableSpec, match_columns
from bcd_spark.tables.separators import SPACES, split
from bcd_spark.tables.source import TextForm

_UNDECODED = "\ufffd"
_CSV = {
    "escape": '"',
    "ignoreLeadingWhiteSpace": "true",
    "ignoreTrailingWhiteSpace": "true",
    "columnNameOfCorruptRecord": "malformed",
}
_QUOTED = r'"[^"]*+(?:""[^"]*+)*+"'
# 1,234 and 1.234 could each be a fraction or a thousand. These can be read in one way only.
_DECIMAL_COMMA = r"^[+-]?(?![1-9]\d{0,2},\d{3}$)(\d+|\d{1,3}([. \u00a0\u202f]\d{3})+),\d+([eE].*)?$"
_DECIMAL_POINT = r"^[+-]?(?![1-9]\d{0,2}\.\d{3}$)(\d*|\d{1,3}(,\d{3})+)\.\d+([eE].*)?$"
_EITHER_POINT = r"(?m)^[+-]?[1-9]\d{0,2}\.\d{3}$"
# How pandas saves a column of integers that has ever held a gap.
_WHOLE_FLOAT = r"^-?\d+\.0$"


def read_text(
    spark: SparkSession,
    files: Files,
    spec: TableSpec,
    chosen: Sequence[str] | None,
    where: str | None,
    form: TextForm,
    label: str,
) -> tuple[DataFrame, Columns, tuple[str, ...]]:
    """A frame of the roles, FAULT and LINE; the columns that they came from; notes."""
    paths, encoding = [root.pattern for root in files.roots], form.encoding
    sample = [row[0] for row in _lines(spark, [files.first.pattern], encoding).head(SAMPLE_LINES)]
    if sample and (_UNDECODED in sample[0] or "\0" in sample[0]):
        raise InputError(
            f"{label} is neither Parquet nor {encoding} text: it starts with {sample[0][:30]!r}. "
            "If it is text, give its --encoding, such as windows-1252 or UTF-16."
        )
    layout = find_layout(sample, spec, chosen, label)
    keys = list(files.partitions)
    names = [*layout.names, *keys]
    present = list(zip(names, layout.numeric + [False] * len(keys)))
    numeric, columns = dict(present), match_columns(spec, present, layout.chosen, label, keys)
    place = {name: f"c{number}" for number, name in enumerate(names)}
    kinds = {role.name: role.kind for role in spec.roles}
    ids = [found[0] for role, found in columns.items() if kinds[role] in ("id", "label")]
    measures = [
        name
        for role, found in columns.items()
        if kinds[role] in ("number", "vector")
        for name in found
    ]

    id_cells, measure_cells = [place[name] for name in ids], [place[name] for name in measures]
    records = _parse_lines(_lines(spark, paths, encoding, keys), layout)
    facts = _survey(records, id_cells, measure_cells, form.decimal)
    if facts.open_quotes:
        records = _parse_records(spark, paths, encoding, layout, keys)
        facts = _survey(records, id_cells, measure_cells, form.decimal)
    floats = [name for name in ids if place[name] in facts.whole_floats]

    def number(name: str) -> Column:
        return _with_point(sql.col(place[name]), facts)

    def text(name: str) -> Column:
        cell = sql.col(place[name])
        return sql.substring_index(cell, ".", 1) if name in floats else cell

    def value(role: str, found: list[str]) -> Column:
        if kinds[role] == "vector" and numeric.get(found[0]):
            return sql.struct(*(_double(number(name)).alias(place[name]) for name in found))
        return number(found[0]) if kinds[role] == "number" else text(found[0])

    fault = _fault(layout, id_cells, [LINE] if where else id_cells + measure_cells, encoding)
    if layout.separator == ";" and not (facts.commas or facts.points):
        # Semicolons come from countries that write a thousand as 1.000.
        unclear = sql.concat_ws("\n", *measure_cells).rlike(_EITHER_POINT)
        fault = fault.when(unclear, "has a point that may be a thousands mark (see --decimal)")
    outputs = {role: value(role, found) for role, found in columns.items()}
    outputs |= {FAULT: fault, LINE: sql.when(fault.isNotNull(), sql.substring(LINE, 1, 500))}
    if where:
        # The filter sees the file's own names, with numbers as numbers and ids as text.
        seen = {
            name: _double(number(name)) if numeric.get(name) and name not in ids else text(name)
            for name in filter(None, names)
        }
        unread = [sql.col(place[n]).isNotNull() & _double(number(n)).isNull() for n in measures]
        records = records.select(
            sql.struct(*(column.alias(role) for role, column in outputs.items())).alias("_roles"),
            reduce(Column.__or__, unread, sql.lit(False)).alias("_unread"),
            *(column.alias(name) for name, column in seen.items()),
        )
        # A row that the filter cannot judge because it is bad must reach the checks.
        matches = sql.coalesce(sql.expr(where), sql.col("_unread"))
        frame = records.where(sql.col("_roles")[FAULT].isNotNull() | matches).select("_roles.*")
    else:
        frame = records.select(*(column.alias(role) for role, column in outputs.items()))
    notes = [f"{label}: every id in {name!r} ends in .0, which was removed." for name in floats]
    return frame, columns, tuple(filter(None, [layout.note, *notes]))


def _lines(
    spark: SparkSession, paths: list[str], encoding: str, partitions: Sequence[str] = ()
) -> DataFrame:
    """LINE, and then the partitions' columns."""
    try:
        utf8 = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
    except LookupError:
        raise InputError(
            f"--encoding {encoding!r} is not known. Try UTF-8, windows-1252 or UTF-16."
        ) from None
    reader = spark.read.schema(_schema([LINE, *partitions]))
    if utf8:
        lines = reader.text(paths)
    else:
        # Only this mode decodes before it looks for line ends, which UTF-16 needs.
        lines = reader.csv(paths, sep="\uffff", quote="", encoding=encoding, multiLine=True)
    tidy = sql.regexp_replace(sql.coalesce(LINE, sql.lit("")), r"^\ufeff|\r$", "")
    return lines.withColumn(LINE, tidy)


def _parse_lines(lines: DataFrame, layout: Layout) -> DataFrame:
    """A record for each line: c0, c1 and so on, LINE, `malformed` and `open_quote`."""
    line, separator, width = sql.col(LINE), layout.separator, len(layout.names)
    spaced = separator == SPACES
    blank = rf'^[\s"{re.escape(separator)}]*$' + (r"|^[#%](\s|$)" if spaced else "")
    lines = lines.where(~line.isin(layout.above) & ~line.rlike(blank))
    if spaced:
        separator = "\t"
        line = sql.regexp_replace(line, rf"[ \t]*({_QUOTED}|[^ \t]++)[ \t]*", "$1\t")
        line = sql.regexp_replace(line, r"\t$", "")
    fields = [f"c{place}" for place in range(width)]
    parsed = sql.from_csv(line, _schema([*fields, "malformed"]), {"sep": separator, **_CSV})
    end = re.escape(separator)
    field = rf' *+(?:{_QUOTED} *+|(?!")[^{end}]*+)'
    quoted = line.contains('"')
    stray = quoted & ~line.rlike(rf"^(?:{field}{end})*+{field}$")
    left_open = quoted & line.rlike(rf'^(?:{field}{end})*+ *+"[^"]*+(?:""[^"]*+)*+$')
    others = [sql.col(_quote(name)) for name in lines.columns[1:]]
    return lines.select(
        parsed.alias("_cells"), LINE, stray.alias("_stray"), left_open.alias("open_quote"), *others
    ).select(
        *(sql.nullif(sql.col("_cells")[name], sql.lit("")).alias(name) for name in fields),
        *(column.alias(f"c{width + place}") for place, column in enumerate(others)),
        (sql.col("_cells.malformed").isNotNull() | sql.col("_stray")).alias("malformed"),
        LINE,
        "open_quote",
    )


def _parse_records(
    spark: SparkSession, paths: list[str], encoding: str, layout: Layout, partitions: list[str]
) -> DataFrame:
    """As `_parse_lines`, where quoted values hold line breaks. Each file is then one task."""
    fields = [f"c{place}" for place in range(len(layout.names))]
    strict = {"multiLine": "true", "unescapedQuoteHandling": "RAISE_ERROR", "encoding": encoding}
    reader = spark.read.options(sep=layout.separator, **_CSV, **strict)
    records = reader.schema(_schema([*fields, "_beyond", *partitions])).csv(paths)
    cells = [sql.nullif(sql.col(name), sql.lit("")).alias(name) for name in [*fields, "_beyond"]]
    line = sql.regexp_replace(sql.concat_ws(layout.separator, *cells), r"^\ufeff", "")
    above = [
        layout.separator.join(filter(None, split(text, layout.separator)[: len(cells)]))
        for text in layout.above
    ]
    return records.where(~line.isin("", *above)).select(
        *cells[:-1],
        *(sql.col(_quote(key)).alias(f"c{len(fields) + n}") for n, key in enumerate(partitions)),
        sql.col("_beyond").isNotNull().alias("malformed"),
        line.alias(LINE),
        sql.lit(False).alias("open_quote"),
    )


@dataclass(frozen=True)
class _Facts:
    """What only a pass over all of the text can tell."""

    open_quotes: bool
    commas: bool  # some number certainly has a decimal comma
    points: bool
    whole_floats: list[str]  # the id columns that hold nothing but the likes of 7.0


def _survey(
    records: DataFrame, ids: Sequence[str], measures: Sequence[str], decimal: str | None
) -> _Facts:
    def anywhere(pattern: str) -> Column:
        return sql.max(sql.concat_ws("\n", *measures).rlike("(?m)" + pattern))

    quotes = sql.length(LINE) - sql.length(sql.replace(sql.col(LINE), sql.lit('"')))
    open_quotes, commas, points, *floats = records.select(
        # With an odd number of quotes, one is never closed, and would swallow the rows after it.
        sql.max("open_quote") & (sql.sum(quotes) % 2 == 0),
        anywhere(_DECIMAL_COMMA),
        anywhere(_DECIMAL_POINT),
        *(sql.min(sql.col(name).rlike(_WHOLE_FLOAT)) for name in ids),
    ).collect()[0]
    marks = (decimal == "comma", decimal == "point") if decimal else (bool(commas), bool(points))
    return _Facts(bool(open_quotes), *marks, list(compress(ids, floats)))


def _with_point(number: Column, facts: _Facts) -> Column:
    """A number's text with a decimal point and no thousands marks, if the file settles both."""
    if facts.commas and facts.points:
        # Such a file settles nothing, so whatever has a comma stays unreadable.
        return number
    mark, marks = (",", r"[. \u00a0\u202f]") if facts.commas else (r"\.", ",")
    if facts.commas or facts.points:
        grouped = number.rlike(rf"^[+-]?[1-9]\d{{0,2}}({marks}\d{{3}})+({mark}\d+)?$")
        number = sql.when(grouped, sql.regexp_replace(number, marks, "")).otherwise(number)
    return sql.regexp_replace(number, r"^([+-]?\d+),", "$1.") if facts.commas else number


def _fault(layout: Layout, ids: list[str], used: list[str], encoding: str) -> Column:
    width = len(layout.names)
    fault = sql.when(
        sql.concat_ws("", *used).contains(_UNDECODED), f"is not {encoding} text (see --encoding)"
    ).when(
        sql.col("malformed"),
        f"has a stray quote or does not have {width} value{'s' * (width > 1)}",
    )
    if layout.header and len(ids) > 1:
        names = [name.lower() for name in layout.names]
        again = reduce(and_, (sql.lower(column).isin(names) for column in ids))
        fault = fault.when(again, "is a header unlike the first")
    return fault.when(sql.concat_ws("", *ids).contains("\n"), "has a line break in an id")


def _double(number: Column) -> Column:
    readable = number.rlike(r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$")
    return sql.when(readable, number.cast("double"))


def _schema(names: Sequence[str]) -> str:
    return ", ".join(f"{_quote(name)} string" for name in names)


def _quote(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
