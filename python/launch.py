"""Runs a script under the debugger. Usage: launch.py SETTINGS_JSON [ARGUMENTS...]"""

import sys

if __name__ == "__main__":
    from tensorstep_live.script import main

    main(sys.argv[1], sys.argv[2:])
