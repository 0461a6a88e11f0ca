"""A stand-in for OpenPBS's qsub, which is not packaged. It follows the manual page and the source.

The script comes from standard input, and the command line overrides its directives. The job starts in the
home directory with no standard input, and gets the caller's variables only with -V. With -W block=true,
qsub exits with the job's status before the output is delivered, and a signal makes it delete the job.

The queue "closed" never starts a job. The nodes of "home-only" lack LOGIN_NODE_PROGRAM, and those of "apart"
lack the home directory too.
Every job needs an account. What happens is appended to the file that QSUB_LOG names.
"""

import getopt
import os
import shlex
import signal
import subprocess
import sys
import time

JOB_ID = "7.head"
OPTIONS = "a:A:c:C:e:fhIj:J:k:l:m:M:N:o:p:q:r:R:S:u:v:VW:XzP:"


def log(text):
    with open(os.environ["QSUB_LOG"], "a") as file:
        print(text, file=file)


def read_options(script):
    args = []
    for line in script.splitlines():
        if line.startswith("#PBS"):
            args += shlex.split(line)[1:]
        elif line.strip() and not line.startswith("#"):
            break
    pairs, operands = getopt.getopt(args + sys.argv[1:], OPTIONS)
    assert not operands, operands

    options = {}
    for flag, value in pairs:
        if flag in ("-l", "-W"):
            flag, value = value.split("=", 1)
        options[flag] = value
    return options


def delete_job(number, _frame):
    log("deleted")
    print(f"qsub: wait for job {JOB_ID} interrupted by signal {number}", file=sys.stderr)
    sys.exit(2)


def run_job(script, options):
    variables = dict(os.environ) if "-V" in options else {}
    variables.update(PBS_ENVIRONMENT="PBS_BATCH", PBS_JOBID=JOB_ID, PBS_O_PATH=os.environ["PATH"])
    # A login shell's profile may reset PATH.
    variables.update(PBS_O_WORKDIR=os.getcwd(), PATH="/usr/bin:/bin")
    if options["-q"] in ("home-only", "apart"):
        script = script.replace(os.environ["LOGIN_NODE_PROGRAM"], "/missing/stackbuild")
    if options["-q"] == "apart":
        variables["PBS_O_WORKDIR"] = "/missing"
    return subprocess.run(
        [options["-S"], "-c", script],
        cwd=os.environ["HOME"],
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT if options.get("-j") == "oe" else subprocess.DEVNULL,
        check=False,
    )


def deliver_later(path, content):
    if os.fork() == 0:
        os.closerange(0, 3)
        time.sleep(0.2)
        with open(path, "wb") as file:
            file.write(content)
        os._exit(0)


def main():
    script = sys.stdin.read()
    options = read_options(script)
    if options["-q"] not in ("gpu", "home-only", "apart", "closed"):
        sys.exit("qsub: Unknown queue")
    if "-A" not in options:
        sys.exit("qsub: Account_Name is required to be set.")
    assert options["block"] == "true"

    signal.signal(signal.SIGTERM, delete_job)
    print(JOB_ID, flush=True)
    log(f"queued for {options['walltime']} with select={options.get('select')}")
    while options["-q"] == "closed":
        signal.pause()

    job = run_job(script, options)
    deliver_later(options["-o"], b"Prologue {ok}\n" + job.stdout)
    sys.exit(job.returncode)


main()
