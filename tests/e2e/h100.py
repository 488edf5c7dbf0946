"""Compiles modules for an H100 through NVIDIA's PJRT plugin, with no GPU and no driver.

usage: h100.py PLUGIN MODULE.mlir...

The modules are those that BIVY_XLA_DUMP wrote, with their options. The optimised HLO of each goes to MODULE.hlo.
"""

import ctypes
import os
import shutil
import sys
import tempfile
from pathlib import Path

# A GpuTargetConfigProto, of the H100 SXM.
TARGET = b"""
gpu_device_info {
  cuda_compute_capability { major: 9 }
  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  registers_per_block_limit: 65536  registers_per_core_limit: 65536
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448  shared_memory_per_core: 233472
  l2_cache_size: 52428800  device_memory_size: 84929347584  memory_bandwidth: 3352320000000
}
platform_name: "CUDA"
runtime_version { major: 13 }
dnn_version_info { major: 9 minor: 12 }
device_description_str: "NVIDIA H100 80GB HBM3"
"""

# Places in the table of pjrt_c_api.h, whose functions follow five words.
ERROR_MESSAGE, INITIALIZE, DESTROY_EXECUTABLE, CREATE_TOPOLOGY, COMPILE = 1, 3, 40, 82, 89
FIRST_FUNCTION = 5


class Struct:
    """One of PJRT's, whose fields all take a word. Bytes stand for a pointer to them, and None for a result."""

    def __init__(self, *fields):
        self.fields = [ctypes.create_string_buffer(each, len(each)) if type(each) is bytes else each for each in fields]
        self.words = (ctypes.c_uint64 * (2 + len(fields)))(8 * (2 + len(fields)), 0, *map(word_of, self.fields))

    def __getitem__(self, field):
        return self.words[2 + field]


def word_of(field):
    field = field.words if isinstance(field, Struct) else field or 0
    return field if isinstance(field, int) else ctypes.addressof(field)


def text(value):
    return value, len(value)


class H100:
    def __init__(self, plugin):
        library = ctypes.CDLL(plugin)
        library.GetPjrtApi.restype = ctypes.POINTER(ctypes.c_void_p)
        self.table = library.GetPjrtApi()
        self.call(INITIALIZE)
        a_string = 0
        options = [
            Struct(*text(b"topology"), a_string, *text(b"1x1x1")),
            Struct(*text(b"target_config"), a_string, *text(TARGET)),
        ]
        packed = b"".join(bytes(option.words) for option in options)
        self.topology = self.call(CREATE_TOPOLOGY, *text(b"cuda"), packed, len(options), None)[4]

    def call(self, place, *fields):
        arguments = Struct(*fields)
        function = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(self.table[FIRST_FUNCTION + place])
        error = function(arguments.words)
        if error and place != ERROR_MESSAGE:
            message = self.call(ERROR_MESSAGE, error, None, None)
            raise RuntimeError(ctypes.string_at(message[1], message[2]).decode())
        return arguments

    def compile(self, module, options):
        program = Struct(*text(module), *text(b"mlir"))
        self.call(DESTROY_EXECUTABLE, self.call(COMPILE, self.topology, program, *text(options), None, None)[5])


def main(plugin, *modules):
    with tempfile.TemporaryDirectory() as dump:
        os.environ["XLA_FLAGS"] = f"--xla_dump_to={dump} --xla_dump_hlo_as_text"
        gpu = H100(plugin)
        for module in map(Path, modules):
            print(module, flush=True)
            gpu.compile(module.read_bytes(), module.with_suffix(".options").read_bytes())
            (optimised,) = Path(dump).glob("*.bivy.*gpu_after_optimizations.txt")
            shutil.move(optimised, module.with_suffix(".hlo"))


if __name__ == "__main__":
    main(*sys.argv[1:])
