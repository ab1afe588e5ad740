"""embed.py NAME INPUT OUTPUT: writes a C file in which the array NAME has the bytes of INPUT, and NAME_size their count."""
import sys
from pathlib import Path

name, source, target = sys.argv[1:]
numbers = ",".join(map(str, Path(source).read_bytes()))
Path(target).write_text(f"_Alignas(8) const unsigned char {name}[] = {{{numbers}}};\n"
                        f"const unsigned {name}_size = sizeof {name};\n")
