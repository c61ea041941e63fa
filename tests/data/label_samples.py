"""One table of clicks, in the variants that spreadsheets and editors save."""

CLEAN_TABLE = "video,time,label\n007,83.5,öffnen\n007,2.25,öffnen\nb,1.0,倒 水\nc,,\n"
CLEAN_ANNOTATIONS = {
    "007": [(83.5, 83.5, "öffnen"), (2.25, 2.25, "öffnen")],
    "b": [(1, 1, "倒 水")],
    "c": [],
}
_BODY = CLEAN_TABLE.partition("\n")[2]
TABLE_VARIANTS = {
    "clean": CLEAN_TABLE,
    "semicolons and decimal commas": CLEAN_TABLE.replace(",", ";").replace(".", ","),
    "quoted decimal commas": (
        CLEAN_TABLE.replace("83.5", '"83,5"').replace("2.25", '"2,25"').replace("1.0", "1")
    ),
    "tabs": CLEAN_TABLE.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN_TABLE.replace("\n", "\r\n"),
    "CR line endings": CLEAN_TABLE.replace("\n", "\r"),
    "blank rows": CLEAN_TABLE.replace("\n", "\n\n,,\n"),
    "title line": "Clicks, second pass\n\n" + CLEAN_TABLE,
    "Excel sep directive": "sep=;\n" + CLEAN_TABLE.replace(",", ";"),
    "column aliases": "Video ID,Time (s),CLASS\n" + _BODY,
    "no header": _BODY,
    "no header, semicolons": _BODY.replace(",", ";").replace(".", ","),
    "repeated header": CLEAN_TABLE.replace("b,", "video,time,label\nb,"),
    "reordered and extra columns": (
        'note,label,video,time\n"a, b",öffnen,007,83.5\n'
        '"two,\nlines, here",öffnen,007,2.25\n,倒 水,b,1\nnone,,c,\n'
    ),
    "index column": (
        ",video,time,label\n"
        + "".join(f"{index},{line}\n" for index, line in enumerate(_BODY.splitlines()))
    ),
    "trailing delimiters": CLEAN_TABLE.replace("\n", ",,\n"),
    "extra whitespace": CLEAN_TABLE.replace(",", " ,\u00a0 "),
    "minutes": CLEAN_TABLE.replace("83.5", "1:23.5").replace("2.25", "0:02.25"),
    "hours": CLEAN_TABLE.replace("83.5", "00:01:23.5").replace("1.0", "00:00:01"),
    "milliseconds": "video,time_ms,label\n007,83500,öffnen\n007,2250,öffnen\nb,1000,倒 水\nc,,\n",
    "file extensions": CLEAN_TABLE.replace("007,", "007.MP4,").replace("\nb,", "\nb.npy,"),
    "decomposed accents": CLEAN_TABLE.replace("ö", "o\u0308"),
    "full-width characters": (
        CLEAN_TABLE.replace("83.5", "\uff11\uff1a\uff12\uff13\uff0e\uff15").replace(
            "2.25,öffnen", "2.25,ö\uff46fnen"
        )
    ),
    "mixed case": CLEAN_TABLE.replace("2.25,öffnen", "2.25,Öffnen"),
}
