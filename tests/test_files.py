import subprocess
import sys


def test_a_link_to_a_redirected_standard_output_is_written_to_and_not_replaced(tmp_path):
    link, log = tmp_path / "stdout", tmp_path / "log"
    link.symlink_to("/proc/self/fd/1")  # as /dev/stdout is
    program = """if True:
        import pathlib, sys, trtmatrix.files
        print("before", flush=True)
        trtmatrix.files.write_atomically(pathlib.Path(sys.argv[1]), "report ")
        print("after")
    """
    with log.open("w") as stream:
        subprocess.run([sys.executable, "-c", program, link], stdout=stream, check=True)
    assert (link.is_symlink(), log.read_text()) == (True, "before\nreport after\n")
