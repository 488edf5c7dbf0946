#pragma once

namespace bivy::cli {

/// Parses the arguments and runs their command. Gives the exit status, or throws.
int run_command_line(int argc, char** argv);

}  // namespace bivy::cli
