"""A process that SIGTERM ends delivers its last runs, and ends as it would without goldspan."""

import os
import signal
import socket
import subprocess
import sys
import textwrap
import urllib.request

import pytest

AGENT = """
import os, signal, sys, threading, time
import goldspan

# So that only a last flush can deliver.
goldspan.init(endpoint=os.environ["RECEIVER"], limits=goldspan.DeliveryLimits(delay_seconds=3600))

@goldspan.agent
def answer(question):
    return "Yes."

def terminate():
    os.kill(os.getpid(), signal.SIGTERM)
"""


@pytest.fixture
def run(receiver, tmp_path):
    def run_script(code):
        script = tmp_path / "script.py"
        script.write_text(AGENT + textwrap.dedent(code))
        environment = os.environ | {"RECEIVER": receiver.url}
        return subprocess.run(
            [sys.executable, script], env=environment, capture_output=True, text=True, timeout=120
        )

    return run_script


@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_a_pool_that_is_terminated_delivers_every_run(run, receiver, method):
    ended = run(f"""
        if __name__ == "__main__":
            import multiprocessing
            answer("in the parent")
            with multiprocessing.get_context({method!r}).Pool(4) as pool:
                pool.map(answer, range(40))
        """)

    assert (ended.returncode, ended.stderr) == (0, "")
    assert len({span["id"] for span in receiver.spans}) == len(receiver.spans) == 41


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_script_delivers_and_then_dies_of_the_signal(run, receiver, number):
    ended = run(f"""
        signal.signal({number:d}, signal.SIG_DFL)  # In case the tests run under nohup.
        answer("hi")
        print(signal.getsignal({number:d}) is signal.SIG_DFL, flush=True)
        os.kill(os.getpid(), {number:d})
        print("went on", flush=True)
        """)

    assert (ended.returncode, ended.stdout, ended.stderr) == (-number, "True\n", "")
    assert len(receiver.spans) == 1


@pytest.mark.parametrize("traced", ["answer('hi')", "in_a_thread(answer, 'hi').join()"])
def test_a_main_thread_that_is_stuck_in_c_is_still_ended(run, receiver, traced):
    ended = run(f"""
        import hashlib
        def in_a_thread(function, *arguments):
            thread = threading.Thread(target=function, args=arguments)
            thread.start()
            return thread
        {traced}
        threading.Timer(0.05, terminate).start()
        hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1, 10_000)
        """)

    assert ended.returncode == -signal.SIGTERM
    assert len(receiver.spans) == 1


def test_a_signal_that_lands_on_a_thread_unknown_to_python_ends_the_process(run, receiver):
    ended = run("""
        import ctypes, hashlib
        answer("hi")
        libc = ctypes.CDLL(None)
        thread = (ctypes.byref(ctypes.c_void_p()), None, libc["raise"], signal.SIGTERM.value)
        threading.Timer(0.05, libc.pthread_create, thread).start()
        hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1, 10_000)
        """)

    assert (ended.returncode, len(receiver.spans)) == (-signal.SIGTERM, 1)


def test_once_all_is_delivered_the_signal_needs_no_python_to_end_the_process(run):
    ended = run("""
        import ctypes
        answer("hi")
        while ctypes.pythonapi.PyOS_getsig(signal.SIGTERM.value):
            goldspan.flush()
        ctypes.PyDLL(None).system(b"kill $PPID; sleep 1; kill -9 $PPID 2>&-")  # It holds the GIL.
        """)

    assert ended.returncode == -signal.SIGTERM


def test_a_dead_collector_and_a_blocked_log_do_not_keep_the_process_alive(run, receiver):
    receiver.hang = True
    ended = run("""
        import logging
        limits = goldspan.DeliveryLimits(exit_seconds=0)
        goldspan.init(endpoint=os.environ["RECEIVER"], limits=limits)
        logging.getLogger("goldspan").addFilter(lambda record: time.sleep(600))
        answer("hi")
        terminate()
        """)

    assert ended.returncode == -signal.SIGTERM


def test_an_event_loop_keeps_its_signals(run, receiver):
    ended = run("""
        import asyncio
        async def main():
            heard = asyncio.Event()
            asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, heard.set)
            answer("hi")
            os.kill(os.getpid(), signal.SIGUSR1)
            await heard.wait()
            terminate()
            await asyncio.sleep(600)
        asyncio.run(main())
        """)

    assert (ended.returncode, len(receiver.spans)) == (-signal.SIGTERM, 1)


def test_a_handler_that_restores_the_default_action_may_go_on_to_stop_in_its_own_way(run, receiver):
    ended = run("""
        answer("hi")
        signal.signal(signal.SIGTERM, lambda *_: signal.signal(signal.SIGTERM, signal.SIG_DFL))
        goldspan.flush()
        terminate()
        answer("while stopping")
        goldspan.flush()
        sys.exit(7)
        """)

    assert (ended.returncode, len(receiver.spans)) == (7, 2)


@pytest.mark.parametrize("before", ["", "answer('first')"])
def test_the_hosts_own_handler_and_exit_status_stay(run, receiver, before):
    ended = run(f"""
        {before}
        def stop(*_):
            answer("while stopping")
            sys.exit(7)
        previous = signal.signal(signal.SIGTERM, stop)
        answer("hi")
        print(previous is signal.SIG_DFL, signal.getsignal(signal.SIGTERM) is stop)
        terminate()
        """)

    assert (ended.returncode, ended.stdout) == (7, "True True\n")
    assert len(receiver.spans) == 2 + bool(before)


def test_a_forked_worker_that_traces_only_in_threads_delivers(run, receiver):
    ended = run("""
        import multiprocessing.pool
        def in_threads(questions):
            return multiprocessing.pool.ThreadPool(2).map(answer, questions)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(in_threads, [range(5), range(5)])
        """)

    assert (ended.returncode, len(receiver.spans)) == (0, 10)


def test_a_child_terminated_at_once_dies_and_its_parent_does_not(run, receiver):
    ended = run("""
        import multiprocessing
        answer("hi")
        for _ in range(20):
            child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[600])
            child.start()
            child.terminate()
            child.join()
            assert child.exitcode == -signal.SIGTERM
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        answer("again")
        terminate()
        """)

    assert (ended.returncode, len(receiver.spans)) == (0, 2)


APPLICATIONS = """
def wsgi(environ, start_response):
    start_response("200 OK", [])
    return [answer("hi").encode()]

async def asgi(scope, receive, send):
    if scope["type"] == "http":
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": answer("hi").encode()})
"""
GUNICORN = "gunicorn --bind fd://{fd} --workers 2"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "status"),
    [
        (f"{GUNICORN} served:wsgi", 0),
        (f"{GUNICORN} --preload --threads 2 served:wsgi", 0),
        (f"{GUNICORN} --preload --worker-class uvicorn.workers.UvicornWorker served:asgi", 0),
        ("uvicorn --fd {fd} served:asgi", -signal.SIGTERM),
        ("uvicorn --fd {fd} --workers 2 served:asgi", 0),
    ],
)
def test_a_web_servers_workers_deliver_when_it_is_stopped(receiver, tmp_path, command, status):
    (tmp_path / "served.py").write_text(AGENT + APPLICATIONS)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        fd, url = listener.fileno(), f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = subprocess.Popen(
            [sys.executable, "-m", *command.format(fd=fd).split()],
            cwd=tmp_path,
            env=os.environ | {"RECEIVER": receiver.url, "HOME": str(tmp_path)},
            pass_fds=[fd],
        )
        try:
            for _ in range(10):
                with urllib.request.urlopen(url, timeout=120) as response:
                    assert response.read() == b"Yes."
        finally:
            server.terminate()
            server.wait()

    assert (server.returncode, len(receiver.spans)) == (status, 10)
