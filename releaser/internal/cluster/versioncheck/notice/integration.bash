# After kubectl, tell of a new version once. For bash and zsh.
# Nothing is added unless standard error is a terminal.
function kubectl {
  local code=0
  command kubectl "$@" || code=$?
  if [ -t 2 ] && command -v kubectl-check_version >/dev/null; then
    if [ -d "${XDG_CACHE_HOME:-${HOME-}/.cache}/slipway/notices/pending" ]; then
      command kubectl-check_version notice show </dev/null || :
    fi
    if [ "$code" = 0 ]; then
      # The subshell keeps it out of the shell's jobs, and out of $!.
      (command kubectl-check_version notice refresh -- "$@" </dev/null >/dev/null 2>&1 &)
    fi
  fi
  return "$code"
}
