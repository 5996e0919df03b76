"""Importing, signals, children and exit, each in an interpreter of its own."""

import unittest

from support import output_of, start_script

PRELUDE = """
        import math, multiprocessing, os, signal, tempfile, threading, time
        from support import *
"""


def run(code, **environment):
    return output_of(start_script(PRELUDE + code, **environment))


class ProcessTest(unittest.TestCase):
    def test_importing_starts_no_thread(self):
        script = start_script("import os, troupe; print(len(os.listdir('/proc/self/task')))")
        self.assertEqual(output_of(script), "1")

    def test_engines_follow_omp_num_threads(self):
        code = """
        print(troupe.default_engine().threads, troupe.Engine(threads=5).threads)
        for value in "7,2", "many", "":
            os.environ["OMP_NUM_THREADS"] = value
            print(troupe.Engine().threads in (7, troupe.Engine(threads=0).threads))
        """
        self.assertEqual(run(code, OMP_NUM_THREADS="3").split(), ["3", "5", *["True"] * 3])

    def test_ctrl_c_interrupts_whatever_computes_or_waits(self):
        code = """
        def interrupt(name, call):
            signal.setitimer(signal.ITIMER_REAL, 0.02)
            try:
                call()
            except KeyboardInterrupt:
                print(name)

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        model = troupe.prepare(counting(), max_requests=1)
        interrupt("run", lambda: model(math.inf))
        interrupt("partials", lambda: next(model.partials([math.inf])))
        endless = model.submit([math.inf])
        interrupt("result", endless.result)
        interrupt("admission", lambda: model(1))
        endless.cancel()

        # One product of some minutes, if it were left to finish.
        def product(b, x):
            return b.op("Conv", b.op("Reshape", x, [1, 2048, 2048, 1]), np.ones((1, 1024, 1024, 1)))
        slow, x = troupe.prepare(of_input(product, "float64")), np.ones(1 << 22)
        interrupt("kernel", lambda: slow(x))

        sleepy = troupe.prepare(one_stage(time.sleep))
        interrupt("stage", lambda: sleepy(100))
        print(model(3), model.metrics().running)
        """
        expected = "run partials result admission kernel stage 3.0 0"
        self.assertEqual(run(code).split(), expected.split())

    def test_a_handler_that_does_not_raise_lets_the_run_go_on(self):
        code = """
        model, other = troupe.prepare(counting()), troupe.prepare(doubling())
        signal.signal(signal.SIGALRM, lambda *_: print(other([2])))
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        try:
            model.run([math.inf], timeout=0.3)
        except TimeoutError:
            print("timeout")
        """
        self.assertEqual(run(code).split(), ["[4.]", "timeout"])

    def test_exit_with_all_kinds_of_work_in_flight(self):
        code = """
        endless = troupe.prepare(counting(), engine=troupe.Engine(threads=8))
        staged = troupe.prepare(one_stage(time.sleep), engine=endless.engine)
        quick = troupe.prepare(doubling())

        def again(future):
            if not future.exception():
                quick.submit([[1]])
                time.sleep(0.1)

        def loop(call):
            while True:
                call()

        for call in (lambda: endless(math.inf), lambda: staged(0.001), lambda: quick([1]),
                     lambda: quick.inputs, lambda: quick(np.ones(1 << 16, "f")[::2])):
            threading.Thread(target=loop, args=[call], daemon=True).start()
        endless.submit([math.inf])
        unread = endless.partials([math.inf])
        for _ in range(20):
            staged.submit([0.02]).add_done_callback(again)
        troupe.prepare(one_stage(time.sleep), engine=troupe.Engine()).submit([0.03])
        time.sleep(0.03)
        print("leaving")
        """
        self.assertEqual(run(code), "leaving")

    def test_closing_an_engine_that_is_preparing(self):
        # `prepare` waits for the only permit, which a stage holds until the engine is closed.
        prelude = """
        engine = troupe.Engine(threads=1)
        started, released = threading.Event(), threading.Event()

        def hold_the_permit(_):
            started.set()
            released.wait()
            time.sleep(0.05)
            os.write(1, b"stage ")

        def prepare():
            try:
                troupe.prepare(graph, engine=engine)
            except troupe.Error:
                pass

        graph, model = doubling(), troupe.prepare(one_stage(hold_the_permit), engine=engine)
        model.submit([0])
        started.wait()
        model.submit([0]).add_done_callback(lambda _: released.set())  # When it is cancelled.
        """
        other_thread = "threading.Thread(target=prepare, daemon=True).start(); time.sleep(0.1)"
        closing = other_thread + "; engine.close(); print('closed')"
        self.assertEqual(run(prelude + closing), "stage closed")
        self.assertEqual(run(prelude + other_thread), "stage")

    def test_a_handler_may_close_the_engine_in_which_its_thread_is_preparing(self):
        code = """
        def chain(b, x):
            for _ in range(20000):
                x = b.op("Tanh", x)
            return x

        engine, graph = troupe.Engine(), of_input(chain, "float32")
        signal.signal(signal.SIGALRM, lambda *_: engine.close())
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        try:
            while True:
                troupe.prepare(graph, engine=engine)
        except troupe.Error as error:
            print(error.code)
        """
        self.assertIn(run(code), ("CANCELLED", "UNAVAILABLE"))

    def test_ctrl_c_ends_an_exit_that_waits_for_a_stage(self):
        code = """
        def stuck(_):
            while True:
                started.set()
                time.sleep(0.001)

        started = threading.Event()
        troupe.prepare(one_stage(stuck)).submit([0])
        started.wait()
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        """
        self.assertRegex(run(code), r"KeyboardInterrupt:?$")

    def test_a_child_of_fork_uses_what_its_busy_parent_has_made(self):
        code = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # About forking with threads.
        weights = np.eye(1500, dtype="f")  # Large enough to be read from its file again.
        with tempfile.TemporaryDirectory() as folder:
            of_input(lambda _, x: x @ weights, "float32", ["n", 1500]).save(f"{folder}/m")
            session = troupe.InferenceSession(f"{folder}/m")
            generator = troupe.Generator(write_language_model(Path(folder)))
            staged = troupe.prepare(one_stage(abs))
            stream = staged.stream()

            def use_all(n):
                total = session.run(None, {"x": np.full((64, 1500), n, "f")})[0].mean()
                tokens = generator.run(troupe.Prompt("one", max_tokens=n)).tokens
                return int(total), staged.submit([-n]).result()["y"], len(tokens)

            def use_stream():
                try:
                    stream(1)
                except troupe.Error as error:
                    return "fork" in str(error)

            use_all(1)
            troupe.prepare(counting()).submit([math.inf], priority=-1)
            with multiprocessing.get_context("fork").Pool(2) as pool:
                print(pool.map(use_all, [2, 3]), pool.apply(use_stream), use_all(4), flush=True)
        if os.fork() == 0:  # This child exits in the ordinary way.
            print(staged.submit([-5]).result()["y"])
        else:
            print(os.wait()[1])
        """
        expected = "[(2, 2, 2), (3, 3, 3)] True (4, 4, 4)\n5\n0"
        self.assertEqual(run(code), expected)

    def test_a_spawned_child_gets_a_pickled_executor(self):
        code = """
        model = troupe.prepare(doubling(), engine=troupe.Engine(threads=3))
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(pool.apply(model, [[21]]), pool.apply(getattr, [model.engine, "threads"]))
        """
        self.assertEqual(run(code), "[42.] 3")
