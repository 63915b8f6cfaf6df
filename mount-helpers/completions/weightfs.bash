# shellcheck shell=bash
# Completion of weightfs for bash. It does not need the bash-completion package.

# The last option of a list such as "single,simd=av".
_weightfs_options() {
    local list=$1 options
    local earlier=${list%"${list##*,}"}
    options='cache= threads= simd= page_cache single stored names= lora= lora_scale= minus='
    options+=' under= config= quantize= imatrix= tensor_type= only= exclude= set= set_file= unset='
    options+=' merge= merge_weight= merge_method= merge_density='
    options+=' follow_links connections= timeout= sloppy allow_other auto_unmount'
    [[ ${list##*,} == simd=* ]] && options='simd=scalar simd=avx2 simd=neon'
    [[ ${list##*,} == names=* ]] && options='names=hf names=stored'
    [[ ${list##*,} == merge_method=* ]] && options='merge_method=linear merge_method=slerp merge_method=ties'
    mapfile -t COMPREPLY < <(compgen -P "$earlier" -W "$options" -- "${list##*,}")
    # Readline replaces only what follows the last "=".
    if [[ $list == *=* && $COMP_WORDBREAKS == *=* ]]; then
        COMPREPLY=("${COMPREPLY[@]#"${list%=*}="}")
    fi
    compopt -o nospace +o default 2>/dev/null
}

# A path within a model's tree.
_weightfs_paths() {
    local program=${1/#\~\//$HOME/} model=${2/#\~\//$HOME/} typed=$3 type name
    local folder=${typed%"${typed##*/}"}
    while read -r type _ name; do
        [[ $folder$name == "$typed"* ]] || continue
        [[ $type == d* ]] && name+=/
        COMPREPLY+=("$folder$name")
    done < <("$program" ls -l -- "$model" ${folder:+"$folder"} 2>/dev/null)
    compopt -o filenames +o default 2>/dev/null
    [[ ${COMPREPLY[0]-} == */ ]] && compopt -o nospace 2>/dev/null
}

_weightfs() {
    local words operands=() i
    # COMP_WORDS is split at each "=" as well. The dot keeps an empty last word.
    # shellcheck disable=SC2162 # a backslash keeps a space within its word
    read -a words <<<"${COMP_LINE:0:COMP_POINT}."
    local current=${words[-1]%.} previous=${words[-2]}
    for ((i = 1; i < ${#words[@]} - 1; i++)); do
        case ${words[i]} in
        -o | --under | --config | --names | --lora | --lora-scale | --minus | --tolerance) ((i++)) ;;
        --quantize | --imatrix | --tensor-type | --only | --exclude | --set | --set-file | --unset) ((i++)) ;;
        --merge | --merge-weight | --merge-method | --merge-density) ((i++)) ;;
        -*) ;;
        *) operands+=("${words[i]}") ;;
        esac
    done

    COMPREPLY=()
    local command=${operands[0]-} flags='-o --names -h --help -V --version'
    case $command in
    ls) flags+=' -l' ;;
    cp) flags+=' --force' ;;
    diff) flags+=' --all --tsv --json --tolerance' ;;
    info | cat) ;;
    *) flags+=' -f' ;;
    esac
    flags+=' --lora --lora-scale --quantize --imatrix --tensor-type --set --set-file --unset'
    flags+=' --under --config --minus --only --exclude --follow-links'
    flags+=' --merge --merge-weight --merge-method --merge-density'

    if [[ $previous == -o ]]; then
        _weightfs_options "$current"
    elif [[ $previous == --names ]]; then
        mapfile -t COMPREPLY < <(compgen -W 'hf stored' -- "$current")
    elif [[ $previous == --merge-method ]]; then
        mapfile -t COMPREPLY < <(compgen -W 'linear slerp ties' -- "$current")
    elif [[ $previous == --quantize ]]; then
        local mixes='BF16 F16 F32 IQ4_NL IQ4_XS Q2_K Q3_K_L Q3_K_M Q3_K_S'
        mixes+=' Q4_0 Q4_1 Q4_K_M Q4_K_S Q5_0 Q5_1 Q5_K_M Q5_K_S Q6_K Q8_0'
        mapfile -t COMPREPLY < <(compgen -W "$mixes" -- "$current")
    elif [[ $previous == --lora || $previous == --merge || $previous == --minus || $previous == --imatrix ]]; then
        : # any file, by default
    elif [[ $previous == --under || $previous == --lora-scale || $previous == --tolerance ]] ||
        [[ $previous == --merge-weight || $previous == --merge-density ]]; then
        compopt +o default 2>/dev/null
    elif [[ $current == -* ]]; then
        mapfile -t COMPREPLY < <(compgen -W "$flags" -- "$current")
    elif [[ -z $command ]]; then
        mapfile -t COMPREPLY < <(compgen -f -W 'mount info ls cat cp diff' -- "$current")
        compopt -o filenames 2>/dev/null
    elif [[ $command == ls || $command == cat ]] && ((${#operands[@]} > 1)) ||
        [[ $command == cp && ${#operands[@]} == 2 ]]; then
        _weightfs_paths "${words[0]}" "${operands[1]}" "$current"
    fi
    return 0
}

complete -o default -F _weightfs weightfs
