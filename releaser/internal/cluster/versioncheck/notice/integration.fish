# After kubectl, tell of a new version once.
# This is an event, and no wrapper: fish can neither stream from a function to another nor run one in the background.
function __slipway_notice --on-event fish_postexec
    set -l code $status
    printf %s $argv[1] | read -lazt words
    # An alias is a function that names kubectl.
    contains -- kubectl $words; or functions -- "$words[1]" 2>/dev/null | string match -q -- '*kubectl*'; or return
    command -q kubectl-check_version; or return

    set -l cache $HOME/.cache
    test -n "$XDG_CACHE_HOME"; and set cache $XDG_CACHE_HOME
    if test -d $cache/slipway/notices/pending
        command kubectl-check_version notice show </dev/null
    end
    if test $code = 0
        # sh keeps it out of the shell's jobs, and out of $last_pid.
        command sh -c 'kubectl-check_version notice refresh -- "$@" </dev/null >/dev/null 2>&1 &' sh $words
    end
end
