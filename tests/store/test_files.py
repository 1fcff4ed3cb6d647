import pyarrow as pa
import pyarrow.parquet as pq


def test_pyarrow_reads_no_parquet_through_a_python_file(cli, monkeypatch, no_figures):
    """Its threads would then need the interpreter, and abort a process that is about to exit."""
    sources, parquet_file = [], pq.ParquetFile

    def spy(source, **options):
        sources.append(source)
        return parquet_file(source, **options)

    monkeypatch.setattr(pq, "ParquetFile", spy)
    assert cli("safer", "--data", "demo", "--models", "popularity", "--out", "run").status == 0
    of_the_log = len(sources)
    assert cli("slices", "run").status == 0
    assert 0 < of_the_log < len(sources)
    assert all(isinstance(source, pa.OSFile) for source in sources)
