"""Random well-typed Spark SQL expressions, over every family of scalar functions.

Each kind of expression has leaves, and forms in which «kind» stands for a smaller expression. Choices are separated
by " ; " or a new line. A kind with no forms is always a literal, such as a pattern or a zone.
"""

import random
import re


def _choices(text: str) -> list[str]:
    return [choice.strip() for choice in re.split(r" ; |\n", text) if choice.strip()]


# Kinds that stand for any one of several others.
UNIONS = {
    "whole": "int int long tiny short",
    "exact": "int long tiny decimal decimal",
    "number": "int int long tiny short decimal decimal double double float",
    "time": "date timestamp timestamp ntz",
    "span": "months duration",
    "list": "ints strings",
    "any": "boolean int long tiny decimal double float string date timestamp ntz months duration ints strings map pair",
}

# The kinds whose type has one name, which also take the forms in EVERY_TYPE, and may be null.
TYPES = {
    "boolean": "BOOLEAN",
    "tiny": "TINYINT",
    "short": "SMALLINT",
    "int": "INT",
    "long": "BIGINT",
    "float": "FLOAT",
    "double": "DOUBLE",
    "decimal": "DECIMAL(10,2)",
    "string": "STRING",
    "binary": "BINARY",
    "date": "DATE",
    "timestamp": "TIMESTAMP",
    "ntz": "TIMESTAMP_NTZ",
    "months": "INTERVAL YEAR TO MONTH",
    "duration": "INTERVAL DAY TO SECOND",
    "ints": "ARRAY<INT>",
    "strings": "ARRAY<STRING>",
    "map": "MAP<STRING,INT>",
    "pair": "STRUCT<a:INT,b:STRING>",
}

EVERY_TYPE = """
    if(«boolean», «», «») ; coalesce(«», «») ; CASE WHEN «boolean» THEN «» WHEN «boolean» THEN «» END ; nvl(«», «»)
    CASE «int» WHEN «int» THEN «» ELSE «» END ; nvl2(«any», «», «») ; element_at(array(«», «»), «count»)
    named_struct('f', «»).f ; map('k', «»)['k']
"""

LEAVES = {
    "boolean": "true ; false",
    "tiny": "0Y ; 1Y ; 7Y ; -3Y ; 100Y ; 127Y ; -128Y",
    "short": "0S ; 2S ; -45S ; 1000S ; 32767S",
    "int": "0 ; 1 ; 2 ; 3 ; -1 ; -7 ; 10 ; 42 ; 255 ; 1999 ; -65536 ; 46341 ; 2147483647 ; -2147483648",
    "long": "0L ; 1L ; -5L ; 1000L ; 1714557600L ; 4294967296L ; 9007199254740993L ; 9223372036854775807L",
    "float": "0F ; 0.1F ; 1.5F ; -2.25F ; 16777216F ; 3.4E38F ; float('NaN')",
    "double": """0D ; -0.0D ; 0.1D ; 0.5D ; 2.5D ; -1.005D ; 3D ; 123456.789D ; 1E7 ; 1E-5 ; -9.87E15 ; 1E308
        double('NaN') ; double('-Infinity')""",
    "decimal": """0.0 ; 0.5 ; 1.10 ; -2.345 ; 19.99 ; 0.000001 ; 99999.995 ; 12345678901234567890.123456789
        CAST(7 AS DECIMAL(38,18)) ; CAST(-12.5 AS DECIMAL(10,2)) ; 99999999999999999999999999999999999999""",
    "string": r"""'' ; 'a' ; 'abc' ; 'Hello World' ; '  pad  ' ; 'a,b,,c' ; 'k:1,j:2' ; 'naïve café' ; '日本語😀' ; 'ß'
        '12' ; '-3.5' ; ' 7 ' ; '1e3' ; 'true' ; '2024-02-29' ; '2024-05-01 10:20:30.5' ; 'a%b_c' ; 'x=1&y=2'
        'A1b22'""",
    "binary": "X'' ; X'00' ; X'616263' ; X'E697A5' ; X'31'",
    "date": """DATE'2024-02-29' ; DATE'1970-01-01' ; DATE'1969-12-31' ; DATE'2023-01-31' ; DATE'2021-01-03'
        DATE'2000-12-31' ; DATE'2024-03-31'""",
    "timestamp": """TIMESTAMP'2024-05-01 10:20:30.123456' ; TIMESTAMP'1970-01-01 00:00:00'
        TIMESTAMP'2024-03-10 02:30:00' ; TIMESTAMP'1969-12-31 23:59:59.999' ; TIMESTAMP'2023-10-29 01:30:00'
        TIMESTAMP'2024-12-31 23:59:59'""",
    "ntz": """TIMESTAMP_NTZ'2024-01-31 12:00:00' ; TIMESTAMP_NTZ'2024-11-03 01:30:00.25'
        TIMESTAMP_NTZ'1999-12-31 00:00:00'""",
    "months": "INTERVAL 1 MONTH ; INTERVAL -13 MONTHS ; INTERVAL 2 YEARS ; INTERVAL '1-6' YEAR TO MONTH",
    "duration": """INTERVAL 1 DAY ; INTERVAL -90 MINUTES ; INTERVAL 36 HOURS ; INTERVAL 0.5 SECONDS
        INTERVAL '2 03:04:05.678' DAY TO SECOND""",
    "ints": "array(1, 2, 3) ; array(3, NULL, 1, 3) ; array(0) ; array(-7, 42, 2, 2) ; CAST(array() AS ARRAY<INT>)",
    "strings": "array('a', 'b') ; array('b', NULL, '', 'é') ; array('12', 'abc', 'abc')",
    "map": "map('a', 1, 'b', 2) ; map('abc', NULL, '', 0) ; map('z', -7)",
    "pair": "named_struct('a', 1, 'b', 'x') ; named_struct('a', 2, 'b', '')",
    "count": "1 ; 1 ; 2 ; 2 ; 3 ; 5 ; 0 ; -1 ; -2",
    "compare": "= ; != ; < ; <= ; > ; >= ; <=>",
    "sum": "+ ; - ; * ; %",
    "try": "try_add ; try_subtract ; try_multiply ; try_mod",
    "round": "round ; bround",
    "extreme": "greatest ; least",
    "smooth": "exp ; ln ; log10 ; log2 ; sin ; cos ; tan ; asin ; acos ; atan ; cbrt ; tanh",
    "precision": "DECIMAL(5,2) ; DECIMAL(10,0) ; DECIMAL(18,6) ; DECIMAL(38,10) ; DECIMAL(38,0)",
    "base": "2 ; 8 ; 10 ; 16 ; 36",
    "like": "'a%' ; '%b%' ; '_b_' ; '%' ; 'hello%' ; '%1_'",
    "regex": r"',' ; r'(\d+)' ; '([a-z])([a-z]*)' ; r'(\s+)' ; '(?i)(A|é)' ; '^(.)' ; r'(\w+)$' ; '(b*)'",
    "zone": "'UTC' ; 'America/New_York' ; 'Europe/Berlin' ; 'Asia/Kolkata' ; '-03:30'",
    "format": """'yyyy-MM-dd' ; 'yyyy-MM-dd HH:mm:ss' ; 'dd/MM/yy' ; 'MMM d, yyyy h:mm a' ; 'yyyyMMddHHmmss'
        'yyyy-MM-dd HH:mm:ss.SSS' ; 'yyyy DDD'""",
    "unit": "YEAR ; QUARTER ; MONTH ; WEEK ; DAY ; HOUR ; MINUTE ; SECOND",
    "part": "year ; quarter ; month ; day ; dayofweek ; weekday ; dayofyear ; weekofyear ; hour ; minute ; second",
    "json": """'{"a":1,"b":"x"}' ; '{"a":"2","c":[1,2.5,null]}' ; '[1,2,3]' ; '{"a":{"b":true},"b":null}' ; '"s"'
        '{"a":1.50,"b":[{"a":7}]}' ; '12' ; '{"a":'""",
    "path": "'$' ; '$.a' ; '$.b' ; '$.c[1]' ; '$[0]' ; '$.a.b' ; '$.b[0].a'",
    "url": "'https://u:p@example.com:8080/a/b?x=1&y=%20#top' ; 'http://example.org' ; '/p?x=2' ; 'not a url'",
    "url_part": "'HOST' ; 'PATH' ; 'QUERY' ; 'REF' ; 'PROTOCOL' ; 'FILE' ; 'AUTHORITY' ; 'USERINFO'",
    "variant": """parse_json('{"a":1,"b":[2.50,"x"]}') ; parse_json('null') ; parse_json('"12"')""",
}

FORMS = {
    "boolean": """
        («number» «compare» «number») ; («exact» «compare» «decimal») ; («string» «compare» «string»)
        («time» «compare» «time») ; («string» «compare» «number») ; («ints» «compare» «ints»)
        («pair» «compare» «pair») ; («duration» «compare» «duration») ; («boolean» AND «boolean»)
        («boolean» OR «boolean») ; (NOT «boolean») ; («any» IS NULL) ; («boolean» IS NOT TRUE)
        («number» IN («number», «number», «number»)) ; («string» NOT IN («string», «string»))
        («number» BETWEEN «number» AND «number») ; («time» BETWEEN «time» AND «time») ; («string» LIKE «like»)
        («string» ILIKE «like») ; («string» RLIKE «regex») ; contains(«string», «string»)
        startswith(«string», «string») ; endswith(«string», «string») ; isnan(«double»)
        array_contains(«ints», «number») ; arrays_overlap(«ints», «ints») ; map_contains_key(«map», «string»)
        exists(«ints», x -> x «compare» «number») ; forall(«strings», x -> x «compare» «string»)
        CAST(«number» AS BOOLEAN) ; try_cast(«string» AS BOOLEAN) ; is_variant_null(«variant»)
    """,
    "tiny": "(«tiny» «sum» «tiny») ; «try»(«tiny», «tiny») ; try_cast(«number» AS TINYINT) ; abs(«tiny») ; (~ «tiny»)",
    "short": "(«short» «sum» «tiny») ; CAST(«number» AS SMALLINT) ; (- «short») ; «round»(«short», «count»)",
    "int": """
        («int» «sum» «int») ; («int» «sum» «short») ; «try»(«int», «int») ; pmod(«int», «int») ; abs(«int») ; (- «int»)
        («int» & «int») ; («int» | «tiny») ; («int» ^ «int») ; («int» << «int») ; shiftright(«int», «count»)
        shiftrightunsigned(«int», «count») ; «round»(«int», «count») ; «extreme»(«int», «int», «tiny»)
        nullif(«int», «number») ; CAST(«number» AS INT) ; try_cast(«string» AS INT) ; CAST(«boolean» AS INT)
        length(«string») ; octet_length(«string») ; ascii(«string») ; instr(«string», «string»)
        locate(«string», «string», «count») ; levenshtein(«string», «string») ; regexp_count(«string», «regex»)
        «part»(«time») ; datediff(«time», «date») ; size(«list») ; size(«map») ; «ints»[«count»]
        get(«ints», «count») ; try_element_at(«ints», «count») ; element_at(«map», «string») ; array_min(«ints»)
        array_max(«ints») ; aggregate(«ints», «int», (t, x) -> t «sum» x) ; «pair».a ; hash(«any», «any»)
        json_array_length(«json») ; try_variant_get(«variant», «path», 'int') ; bit_count(«whole»)
    """,
    "long": """
        («long» «sum» «whole») ; «try»(«long», «whole») ; («exact» div «exact») ; pmod(«long», «whole»)
        («long» & «whole») ; («long» << «int») ; shiftrightunsigned(«long», «count») ; floor(«double»)
        ceil(«double») ; ceil(«whole») ; CAST(«number» AS BIGINT) ; CAST(«timestamp» AS BIGINT)
        CAST(«span» AS BIGINT) ; («duration» div «duration») ; unix_timestamp(«time») ; unix_millis(«timestamp»)
        unix_micros(«timestamp») ; unix_seconds(«timestamp») ; timestampdiff(«unit», «timestamp», «timestamp»)
        array_position(«strings», «string») ; crc32(«binary») ; xxhash64(«any») ; («string» + «int»)
    """,
    "float": """(«float» «sum» «float») ; CAST(«number» AS FLOAT) ; «round»(«float», «count»)
        float(«smooth»(«number»))""",
    "double": """
        («double» «sum» «number») ; («float» «sum» «exact») ; («whole» / «whole») ; («number» / «double»)
        try_divide(«double», «number») ; pmod(«double», «number») ; abs(«double») ; sign(«number») ; sqrt(«number»)
        «round»(«double», «count») ; «extreme»(«double», «number») ; coalesce(«number», «double») ; radians(«number»)
        degrees(«number») ; double(float(pow(«number», «count»))) ; double(float(atan2(«number», «number»)))
        double(float(log(«number», «number»))) ; CAST(«number» AS DOUBLE) ; try_cast(«string» AS DOUBLE)
        CAST(«timestamp» AS DOUBLE) ; months_between(«time», «time») ; («duration» / «duration»)
        nanvl(«double», «number»)
    """,
    "decimal": """
        («decimal» «sum» «exact») ; («exact» «sum» «decimal») ; («decimal» / «exact») ; («exact» / «decimal»)
        «try»(«decimal», «exact») ; try_divide(«exact», «decimal») ; pmod(«decimal», «exact») ; abs(«decimal»)
        (- «decimal») ; «round»(«decimal», «count») ; floor(«decimal») ; ceil(«decimal») ; floor(«number», «count»)
        ceil(«exact», «count») ; «extreme»(«decimal», «exact») ; coalesce(«exact», «decimal»)
        CAST(«number» AS «precision») ; try_cast(«number» AS «precision») ; try_cast(«string» AS «precision»)
        extract(SECOND FROM «timestamp»)
    """,
    "string": """
        CAST(«any» AS STRING) ; typeof(«any») ; («string» || «string») ; concat(«string», «number», «time»)
        concat_ws(«string», «strings», «string») ; upper(«string») ; lower(«string») ; initcap(«string»)
        trim(«string») ; ltrim(«string») ; btrim(«string», «string») ; substring(«string», «count», «count»)
        substr(«string», «int») ; substring_index(«string», «string», «count») ; left(«string», «count»)
        right(«string», «count») ; lpad(«string», «base», «string») ; rpad(«string», «count»)
        repeat(«string», «count») ; reverse(«string») ; replace(«string», «string», «string»)
        translate(«string», «string», «string») ; mask(«string») ; split_part(«string», ',', «count») ; chr(«int»)
        format_number(«exact», «count») ; «pair».b ; format_string('%s|%5d|%.2f', «string», «int», «double»)
        regexp_extract(«string», «regex», 0) ; regexp_replace(«string», «regex», '<$0>')
        regexp_substr(«string», «regex») ; conv(«whole», 10, «base») ; conv(«string», «base», -10)
        date_format(«time», «format») ; from_unixtime(«int», «format») ; md5(«string») ; sha1(«binary»)
        sha2(«string», 256) ; base64(«binary») ; hex(«long») ; hex(«binary») ; url_encode(«string»)
        try_url_decode(«string») ; try_parse_url(«url», «url_part») ; array_join(«strings», «string»)
        array_join(«ints», '-', «string») ; to_json(named_struct('v', «any»)) ; get_json_object(«json», «path»)
        to_json(«variant») ; try_variant_get(«variant», «path», 'string') ; to_csv(«pair»)
        «extreme»(«string», «string») ; decode(«int», «int», «string», «string») ; nullif(«string», «string»)
    """,
    "binary": """CAST(«string» AS BINARY) ; encode(«string», 'UTF-8') ; unhex(hex(«string»))
        concat(«binary», «binary»)""",
    "date": """
        CAST(«time» AS DATE) ; try_cast(«string» AS DATE) ; date_add(«date», «short») ; date_sub(«date», «tiny»)
        («date» + «count») ; («date» - «months») ; add_months(«date», «tiny») ; last_day(«time»)
        trunc(«date», '«unit»') ; make_date(2024, «count», «base»)
        try_to_date(date_format(«date», 'dd/MM/yy'), «format») ; to_date(«time»)
    """,
    "timestamp": """
        CAST(«time» AS TIMESTAMP) ; try_cast(«string» AS TIMESTAMP) ; CAST(«int» AS TIMESTAMP) ; («timestamp» + «span»)
        («timestamp» - «duration») ; («date» + INTERVAL 5 HOURS) ; date_trunc('«unit»', «time»)
        timestamp_seconds(«int») ; timestamp_millis(«int») ; timestamp_micros(«int»)
        from_utc_timestamp(«timestamp», «zone») ; to_utc_timestamp(«timestamp», «zone»)
        timestampadd(«unit», «tiny», «timestamp») ; «extreme»(«timestamp», «time»)
        try_to_timestamp(date_format(«time», «format»), «format») ; make_timestamp(2023, «count», 28, «base», 0, 1.5)
        («timestamp» + make_interval(0, «count», 0, «count», «tiny»))
    """,
    "ntz": "CAST(«time» AS TIMESTAMP_NTZ) ; («ntz» + «span») ; convert_timezone(«zone», «zone», «ntz»)",
    "months": "(«months» + «months») ; («months» * «tiny») ; («months» / «number») ; (- «months») ; abs(«months»)",
    "duration": """
        («duration» - «duration») ; («duration» * «tiny») ; («duration» / «exact») ; («time» - «timestamp»)
        abs(«duration») ; («date» - «date») ; make_dt_interval(«count», «tiny», «short», 1.25)
        try_add(«duration», «duration»)
    """,
    "ints": """
        array(«int», «int», «tiny») ; array_distinct(«ints») ; array_union(«ints», «ints»)
        array_intersect(«ints», «ints») ; array_except(«ints», «ints») ; array_remove(«ints», «int»)
        array_compact(«ints») ; array_append(«ints», «int») ; array_insert(«ints», «count», «int»)
        sort_array(«ints», false) ; array_sort(«ints») ; reverse(«ints») ; slice(«ints», «count», «count»)
        flatten(array(«ints», «ints»)) ; concat(«ints», «ints») ; map_values(«map») ; sequence(«count», «count»)
        sequence(«count», «base», «count») ; transform(«ints», (x, i) -> x «sum» i)
        transform(«strings», x -> length(x)) ; filter(«ints», x -> x «compare» «number»)
        array_repeat(«int», «count») ; zip_with(«ints», «ints», (x, y) -> «try»(x, y))
        from_json(«json», 'ARRAY<INT>') ; array(«pair», «pair»).a
    """,
    "strings": """
        array(«string», «string») ; split(«string», «regex») ; split(«string», ',', «count») ; map_keys(«map»)
        regexp_extract_all(«string», «regex», 0) ; sort_array(«strings») ; array_distinct(«strings»)
        array_sort(array_compact(«strings»), (x, y) -> length(x) - length(y)) ; json_object_keys(«json»)
        transform(«ints», x -> concat(x, «string»)) ; CAST(«ints» AS ARRAY<STRING>) ; map_values(str_to_map(«string»))
        transform(arrays_zip(«list», «list»), x -> string(x)) ; array_union(«strings», «strings»)
        CAST(sequence(DATE'2024-01-31', DATE'2024-09-30', INTERVAL 1 MONTH * «count») AS ARRAY<STRING>)
    """,
    "map": """
        map(«string», «int», 'k', «int») ; map_concat(«map», «map»)
        map_from_arrays(array('p', «string»), array(«int», 1)) ; map_from_entries(map_entries(«map»))
        map_filter(«map», (k, v) -> v «compare» «int») ; transform_keys(«map», (k, v) -> concat(k, «string»))
        transform_values(«map», (k, v) -> v «sum» «int») ; from_json(«json», 'MAP<STRING,INT>')
        map_zip_with(«map», «map», (k, x, y) -> coalesce(y, x))
    """,
    "pair": """
        named_struct('a', «int», 'b', «string») ; from_json(«json», 'a INT, b STRING')
        from_csv(«string», 'a INT, b STRING') ; CAST(struct(«number», «number») AS STRUCT<a:INT,b:STRING>)
    """,
    "variant": "try_parse_json(«json») ; try_parse_json(to_json(«pair»)) ; try_variant_get(«variant», «path»)",
}

_LEAVES = {kind: _choices(text) for kind, text in LEAVES.items()}
_FORMS = {kind: _choices(text) for kind, text in FORMS.items()}
_EVERY_TYPE = _choices(EVERY_TYPE)


def _expand(rng: random.Random, kind: str, depth: int) -> str:
    if kind in UNIONS:
        kind = rng.choice(UNIONS[kind].split())
    if depth == 0 or kind not in _FORMS:
        is_null = kind in TYPES and rng.random() < 0.04
        return f"CAST(NULL AS {TYPES[kind]})" if is_null else rng.choice(_LEAVES[kind])
    form = rng.choice(_EVERY_TYPE if kind in TYPES and rng.random() < 0.1 else _FORMS[kind])
    return re.sub(r"«(\w*)»", lambda hole: _expand(rng, hole[1] or kind, rng.randrange(depth)), form)


def expressions(seed: int, count: int) -> list[str]:
    """Return this many different expressions. Kinds with more forms come up more often."""
    rng = random.Random(seed)
    kinds = [kind for kind, forms in _FORMS.items() if kind != "binary" for _ in forms]
    found: dict[str, None] = {}
    while len(found) < count:
        found[_expand(rng, rng.choice(kinds), 4)] = None
    return list(found)
