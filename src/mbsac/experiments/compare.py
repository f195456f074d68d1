"""Running what a study still lacks."""

import contextlib
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from pathlib import Path

from mbsac.config.study import Job, Study
from mbsac.experiments.board import Board
from mbsac.experiments.cluster import RayBackend
from mbsac.experiments.consistency import check_names, check_no_mixing
from mbsac.experiments.local import LocalBackend
from mbsac.experiments.study_folder import Entry, Result, StudyFolder
from mbsac.storage.files import locked, write_atomically
from mbsac.storage.run_folder import RunFolder

REFRESH_SECONDS = 1.0


def compare(
    study: Study, out: Path, jobs: int | None = None, ray: str | None = None
) -> list[Result]:
    """Skip finished runs, resume broken ones, start new ones, and return how each stands."""
    out = out.resolve()
    check_names(study)
    if RunFolder(out).holds_a_run():
        raise RunFolder(out).refusal()
    with locked(out), contextlib.ExitStack() as stack:
        folder = StudyFolder(out)
        check_no_mixing(study, folder)
        backend = RayBackend(ray) if ray else LocalBackend()
        if isinstance(backend, RayBackend):
            backend.check_nodes(study, out)
        folder.enter(study)
        results = {result.entry.folder: result for result in folder.results()}
        running: set[Entry] = set()

        def execute(job: Job) -> Result:
            running.add(entry := folder.entries[job.folder])
            run_folder = folder.run_folder(entry)
            if cause := backend.execute(job.run, run_folder.path):
                run_folder.path.mkdir(parents=True, exist_ok=True)
                write_atomically(run_folder.error, cause)
            results[job.folder] = folder.result(entry)
            running.remove(entry)
            return results[job.folder]

        # On the way out, however it comes: stop the runs, wait for their saves, then sum up.
        stack.callback(lambda: folder.write_summary(results.values()))
        board = stack.enter_context(contextlib.closing(Board(folder, results, running)))
        pool = ThreadPoolExecutor(jobs or backend.slots)
        stack.callback(pool.shutdown, cancel_futures=True)
        stack.callback(backend.close)
        due = [job for job in study.jobs if results[job.folder].status != "finished"]
        unfinished = {pool.submit(execute, job) for job in due}
        while unfinished:
            ended, unfinished = wait(unfinished, REFRESH_SECONDS, FIRST_COMPLETED)
            for future in ended:
                board.ended(future.result())
            if ended:
                folder.write_summary(results.values())
            board.refresh()
    return [results[job.folder] for job in study.jobs]
