"""
usage: mute_fuse.py FOLDER PID

A FUSE server whose files never finish closing in process PID. It prints "ready", and then "stuck"
for each close that it leaves unanswered. Run it in a mount namespace of its own.
"""

import ctypes
import errno
import os
import struct
import sys

LOOKUP, FORGET, GETATTR, OPEN, FLUSH, INIT, INTERRUPT, BATCH_FORGET = 1, 2, 3, 14, 25, 26, 36, 42


def attributes(node):
    mode = 0o40755 if node == 1 else 0o100644
    return struct.pack("<6Q10I", node, 0, 0, 0, 0, 0, 0, 0, 0, mode, 1, 0, 0, 0, 4096, 0)


def answer(opcode, node):
    return {
        INIT: struct.pack("<4I2HI", 7, 22, 0, 0, 1, 1, 4096),
        LOOKUP: struct.pack("<4Q2I", 2, 0, 60, 60, 0, 0) + attributes(2),
        GETATTR: struct.pack("<Q2I", 60, 0, 0) + attributes(node),
        OPEN: struct.pack("<Q2I", 0, 0, 0),
        FLUSH: b"",
    }.get(opcode)


def serve(folder, victim):
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other".encode()
    if ctypes.CDLL(None).mount(b"mute", folder.encode(), b"fuse", ctypes.c_ulong(0), options):
        sys.exit("cannot mount")
    print("ready", flush=True)
    while True:
        _, opcode, unique, node, _, _, tid = struct.unpack_from("<2I2Q3I", os.read(device, 1 << 17))
        if opcode == FLUSH and os.path.exists(f"/proc/{victim}/task/{tid}"):
            print("stuck", flush=True)
        elif opcode not in (FORGET, INTERRUPT, BATCH_FORGET):
            body = answer(opcode, node)
            error, body = (-errno.ENOSYS, b"") if body is None else (0, body)
            os.write(device, struct.pack("<IiQ", 16 + len(body), error, unique) + body)


if __name__ == "__main__":
    serve(*sys.argv[1:])
