"""Runs the ``trtmatrix`` command inside pytest's process, which saves a second of imports for each command.

The command sees what a new process would see: its own arguments, folder, environment and streams, and empty caches.
"""

import contextlib
import gc
import logging
import os
import signal
import sys
import tempfile
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import jinja2
import pytest

from trtmatrix.cli import main

#: The warnings that Python hides by default.
_HIDDEN_WARNINGS = (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning)

_compiled_templates = {}


def run_command(arguments, folder, environment, timeout):
    """Return the exit code, and standard output and error together. Call it from the main thread."""
    read_end, write_end = os.pipe()
    with open(read_end, encoding="utf-8") as output, ThreadPoolExecutor(1) as reader:
        text = reader.submit(output.read)
        with (
            _streams(write_end),
            _default_error_reporting(),
            _new_process_state(),
            _templates_compiled_once(),
            _time_limit(timeout),
            contextlib.chdir(folder),
            mock.patch.dict(os.environ, environment),
            mock.patch.object(sys, "argv", ["trtmatrix", *arguments]),
        ):
            code = _exit_code()
        return code, text.result()


def _exit_code():
    try:
        main()
    except SystemExit as exit_:
        return int(exit_.code or 0)
    return 0


@contextlib.contextmanager
def _streams(pipe):
    """Give the command no input, and send its output and that of its children to `pipe`, which is then closed."""
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, pipe)
        stdin = stack.enter_context(open(os.devnull))
        for number, replacement in enumerate((stdin.fileno(), pipe, pipe)):
            saved = os.dup(number)
            stack.callback(os.close, saved)
            stack.callback(os.dup2, saved, number)
            os.dup2(replacement, number)
        stdout = stack.enter_context(open(1, "w", encoding="utf-8", closefd=False))
        stderr = stack.enter_context(open(2, "w", 1, "utf-8", "backslashreplace", closefd=False))
        stack.enter_context(mock.patch.multiple(sys, stdin=stdin, stdout=stdout, stderr=stderr))
        yield


@contextlib.contextmanager
def _default_error_reporting():
    """Print the warnings, log records and exceptions of threads that a user would see, and that pytest would divert."""

    def print_warning(message, category, filename, lineno, file=None, line=None):
        sys.stderr.write(warnings.formatwarning(message, category, filename, lineno, line))

    with (
        warnings.catch_warnings(),
        mock.patch.object(warnings, "showwarning", print_warning),
        mock.patch.object(logging.root, "handlers", []),
        mock.patch.object(threading, "excepthook", threading.__excepthook__),
        mock.patch.object(sys, "unraisablehook", sys.__unraisablehook__),
    ):
        for category in _HIDDEN_WARNINGS:
            warnings.simplefilter("ignore", category)
        yield


@contextlib.contextmanager
def _new_process_state():
    thresholds = gc.get_threshold()
    _clear_caches()
    try:
        with mock.patch.object(tempfile, "tempdir", None):
            yield
    finally:
        _clear_caches()
        gc.set_threshold(*thresholds)


def _clear_caches():
    for name, module in list(sys.modules.items()):
        if name.startswith("trtmatrix."):
            for value in list(vars(module).values()):
                if hasattr(type(value), "cache_clear"):
                    value.cache_clear()


def _templates_compiled_once():
    """Compiling the site's templates takes about half of the main process's time in a small run."""
    compile_template = jinja2.Environment.compile

    def compile_once(environment, *arguments, **options):
        key = (*arguments, *options.items())
        if key not in _compiled_templates:
            _compiled_templates[key] = compile_template(environment, *arguments, **options)
        return _compiled_templates[key]

    return mock.patch.object(jinja2.Environment, "compile", compile_once)


@contextlib.contextmanager
def _time_limit(seconds):
    previous = signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"the command did not end within {seconds} s"))
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, previous)
