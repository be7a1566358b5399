"""A job's options, as the engine is to get them.

Spark passes over an option that it does not know, where the engine refuses one. So a stray option is dropped, with a
warning. It stays an error if it seems to be about security, or if Spark would act on it and millrace cannot.
"""

import re
import sys
from collections.abc import Callable, Mapping
from typing import TypeVar

from millrace.errors import AnalysisException, unsupported

Result = TypeVar("Result")
FILES = ("csv", "json", "text", "parquet")

FORMATS = {
    "org.apache.spark.sql.kafka010.kafkasourceprovider": "kafka",
    "org.apache.spark.sql.json": "json",
    "org.apache.spark.sql.parquet": "parquet",
    "com.databricks.spark.csv": "csv",
}
SYNONYMS = {"charset": "encoding", "codec": "compression"}
# Spark's options that change how it works, and no row.
TUNING = """samplingratio maxcolumns maxcharspercolumn inputbuffersize maxrecordsperfile maxfileage maxcachedfiles
    optimizewrite isolationlevel querytimeout pushdownaggregate pushdownlimit pushdownoffset""".split()  # noqa: SIM905
# Spark's options that change rows, by format. Where the engine lacks one, it may only have a value that is listed here.
OF_FILES = "modifiedbefore modifiedafter basepath pathglobfilter filenameonly=false ignorecorruptfiles=false"
OF_FILES += " partitionoverwritemode=static"
OF_TEXT = f"{OF_FILES} linesep=\n|\r\n locale=en-us compression=none|uncompressed enabledatetimeparsingfallback"
CHANGE_ROWS = {
    "csv": f"{OF_TEXT} chartoescapequoteescaping unescapedquotehandling=stop_at_delimiter preferdate=true",
    "json": f"{OF_TEXT} primitivesasstring=false prefersdecimal=false dropfieldifallnull=false infertimestamp=false"
    " singlevariantcolumn",
    "text": f"{OF_TEXT} wholetext=false",
    "parquet": f"{OF_FILES} mergeschema=false datetimerebasemode=corrected int96rebasemode=corrected",
    "delta": "replacewhere timestampasof startingtimestamp endingversion readchangefeed=false ignorechanges=false"
    " ignoredeletes=false partitionoverwritemode=static",
    "jdbc": "customschema sessioninitstatement preparequery createtablecolumntypes createtableoptions"
    " cascadetruncate=false prefertimestampntz=false",
}
# The engine would refuse these only once the query starts.
ONLY_FOR_WRITING = {"kafka": ("topic",), "jdbc": ("batchsize", "numpartitions")}
SECURITY = re.compile(
    r"(?i)ssl|tls|sasl|secur|passw|pwd|auth|secret|token|cert|jaas|kerberos|keytab|principal|role|user|login|credential"
    r"|encrypt|trust|keystore|(access|api|private)[._]?key|cafile|channelbinding|connectionstring"
)


def warn(text: str) -> None:
    print(f"warning: {text}", file=sys.stderr)


def for_engine(form: str, given: Mapping[str, str], reading: bool) -> dict[str, str]:
    options = {name: value for name, value in given.items() if name not in TUNING}
    for name, usual in SYNONYMS.items():
        if form in FILES and name in options:
            options.setdefault(usual, options.pop(name))
    for name in ONLY_FOR_WRITING.get(form, ()) if reading else ():
        if options.pop(name, None) and form != "jdbc":
            warn(f'option "{name}" is ignored: it is for writing')
    for name in options.keys() & {"path", "checkpointlocation"}:  # Jobs write f"file:///{absolute_path}".
        options[name] = re.sub("^file:////+", "file:///", options[name])
    if options.get("rampuptime", "").isdigit():
        options["rampuptime"] += " seconds"
    if options.get("compression", "").lower() == "uncompressed":
        options["compression"] = "none"
    if options.pop("cleansource", "off").lower() != "off":
        warn('option "cleanSource" is ignored: files stay where they are, and none is read twice')
    if options.pop("latestfirst", "false").lower() != "false":
        warn('option "latestFirst" is ignored: files are read in order of name')
    if form == "csv":  # It is read and written by Spark's rules, where SQL tables follow spreadsheets'.
        options.setdefault("dialect", "spark")
    return options


def drop_stray(form: str, options: dict[str, str], error: AnalysisException, reading: bool) -> None:
    """Raises the error, unless it is about an option that can be left out."""
    if not reading and error.getCondition() == "DATA_SOURCE_NOT_FOUND" and not error.suggestion:
        unsupported(
            f'format("{form}"), for which Spark loads a jar',
            "Reach it with its Python client:\n"
            "  def save(batch, batch_id):\n"
            "      client.insert([row.asDict() for row in batch.collect()])\n"
            "  frame.writeStream.foreachBatch(save).start()",
        )
    name, hint = error.subject, f'Did you mean "{error.suggestion}"?' if error.suggestion else ""
    if error.getCondition() != "UNUSED_OPTION" or name not in options or SECURITY.search(name + hint):
        raise error
    value = options.pop(name)
    known = dict(entry.partition("=")[::2] for entry in CHANGE_ROWS.get(form, "").split(" ") if entry)
    if name not in known:
        warn(f'option "{name}" is ignored, as in Spark: format "{form}" has no use for it here. {hint}'.rstrip())
    elif value.lower() not in known[name].split("|"):
        unsupported(f'this value of the option "{name}" of format "{form}"', "It would change results. Remove it.")


def without_strays(form: str, options: dict[str, str], attempt: Callable[[], Result], reading: bool = False) -> Result:
    """`attempt` gives the options to the engine, and is made again after each stray one is taken out."""
    while True:
        try:
            return attempt()
        except AnalysisException as error:
            drop_stray(form, options, error, reading)
