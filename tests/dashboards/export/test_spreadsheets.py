"""The pages' CSV files, as LibreOffice Calc opens them."""

import codecs
import subprocess
from urllib.request import urlopen
from xml.etree import ElementTree

import pytest

from hoptrace_dashboards.export.downloads import _FILES
from support.customers import run_at
from support.processes import needed
from support.stores import fill

pytestmark = pytest.mark.slow
NAMES = ("Müller GmbH", 'Smith, Jones & "Sons"', "=1+1", "a;=2+2", "東京")
TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
QUERY = "since=2025-11-01&through=2025-11-30&for=spreadsheet"


def open_in_calc(files, folder):
    """Return each file's cells, split at commas, semicolons and tabs, as Calc's dialog offers.

    Without its dialog, Calc 7.4 reads every file as Latin-1 unless it is told that it is UTF-8.
    """
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    command = [needed("soffice"), profile, "--headless", "--infilter=CSV:44/59/9,34,76"]
    command += ["--convert-to", "fods", *files]
    subprocess.run(command, cwd=folder, check=True, capture_output=True, timeout=300)
    sheets = {file.name: ElementTree.parse(file.with_suffix(".fods")) for file in files}
    return {name: list(sheet.iter(f"{TABLE}table-cell")) for name, sheet in sheets.items()}


def test_every_csv_opens_with_its_names_whole_and_no_formula(store, serve, tmp_path):
    moments = [f"2025-{month}-0{day}T12:00" for month in (10, 11) for day in (1, 2)]
    fill(store, [span for at in moments for name in NAMES for span in run_at(at, name, 1.25, name)])
    site, files = serve(store), []
    for name in (name for name in _FILES if name.endswith(".csv")):
        with urlopen(f"{site}/download/{name}?{QUERY}") as reply:
            files.append(tmp_path / reply.headers.get_filename())
            files[-1].write_bytes(reply.read())
        assert files[-1].read_bytes().startswith(codecs.BOM_UTF8)
    assert "cost-2025-11-01-to-2025-11-30.csv" in [file.name for file in files]
    for name, cells in open_in_calc(files, tmp_path).items():
        shown = ["".join(cell.itertext()).strip() for cell in cells]
        assert "2025-11-01" in name
        assert shown[0].isidentifier(), name
        assert {f"'{text}" if text[0] == "=" else text for text in NAMES} <= set(shown), name
        assert not any(cell.get(f"{TABLE}formula") for cell in cells), name
        assert {"1.25", "2.5"} & {cell.get(f"{OFFICE}value") for cell in cells}, name
