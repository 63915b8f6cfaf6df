#compdef weightfs

_weightfs_mixes() {
    compadd BF16 F16 F32 IQ4_NL IQ4_XS Q2_K Q3_K_L Q3_K_M Q3_K_S Q4_0 Q4_1 Q4_K_M Q4_K_S \
        Q5_0 Q5_1 Q5_K_M Q5_K_S Q6_K Q8_0
}

_weightfs_options() {
    _values -s , option \
        'cache[memory for decoded data]:size in bytes, K, M or G:' \
        'threads[threads that serve reads and compute views]:number:' \
        'simd[kernels that decode]:level:(scalar avx2 neon)' \
        'page_cache[let the kernel cache every file]' \
        'single[open only the named file]' \
        'stored[show quantized checkpoints as they are stored]' \
        'follow_links[read side files also where links leave the folder]' \
        'under[take the tensors whose names start so]:prefix:' \
        'config[take the config and tokenizer of another model]:model:_files' \
        'names[the names and layout of tensors]:kind:(hf stored)' \
        '*lora[an adapter to merge in]:adapter:_files' \
        '*lora_scale[the weight of the adapter before it]:weight:' \
        '*merge[a model to merge in]:model:_files' \
        '*merge_weight[the weight of the model before it]:weight:' \
        'merge_method[how to merge]:method:(linear slerp ties)' \
        'merge_density[the share of each difference that ties keeps]:density:' \
        'minus[a model to subtract]:base:_files' \
        'quantize[show a GGUF of that mix]:mix:_weightfs_mixes' \
        'imatrix[an importance matrix]:file:_files' \
        '*tensor_type[the type of some tensors]:PATTERN=TYPE:' \
        '*only[take only these tensors]:glob:' \
        '*exclude[leave these tensors out]:glob:' \
        '*set[change or add a key]:KEY=VALUE:' \
        '*set_file[set a key from a file]:KEY=FILE:' \
        '*unset[remove a key]:key:' \
        'connections[the most requests at once]:number:' \
        'timeout[how long a remote read may stall]:seconds:' \
        'sloppy[ignore unknown options]' \
        'allow_other[let in all who may read the model]' \
        'auto_unmount[unmount even if the daemon is killed]'
}

_weightfs_first() {
    _alternative 'commands:command:(mount info ls cat cp diff)' 'files:model:_files'
}

# A path within the tree of the model, which _arguments has left in $line.
_weightfs_paths() {
    local type size name model=${${(Q)line[2]}/#\~\//$HOME/}
    local -a folders files
    compset -P '*/'
    $program ls -l -- $model ${(Q)IPREFIX} 2>/dev/null | while read -r type size name; do
        if [[ $type == d* ]]; then folders+=($name); else files+=($name); fi
    done
    compadd -S / -a folders
    compadd -a files
}

_weightfs() {
    local program=${${(Q)words[1]}/#\~\//$HOME/}
    local -a own
    case ${words[(r)(mount|info|ls|cat|cp|diff)]} in
    info) own=('2:model:_files') ;;
    ls) own=('-l[show types and sizes too]' '2:model:_files' '3:path:_weightfs_paths') ;;
    cat) own=('2:model:_files' '*:path:_weightfs_paths') ;;
    cp) own=('--force[replace a DEST that exists]' '2:model:_files' '3:path:_weightfs_paths'
        '4:destination:_files') ;;
    diff) own=('--tsv[print a row for every tensor]' '2:model A:_files' '*:model B:_files'
        '--json[print the whole comparison as JSON]'
        '--all[list every setting, key and tensor that differs]'
        '--tolerance=[count a small error as the same]:relative L2 error:') ;;
    *) own=('-f[stay in the foreground]' '*:model or mount point:_files') ;;
    esac
    _arguments -S '(- *)'{-h,--help}'[show help]' '(- *)'{-V,--version}'[show the version]' \
        '--under=[take the tensors whose names start so]:prefix:' \
        '--config=[take the config and tokenizer of another model]:model:_files' \
        '--names=[the names and layout of tensors]:kind:(hf stored)' \
        '--follow-links[read side files also where links leave the folder]' \
        '*--lora=[an adapter to merge in]:adapter:_files' \
        '*--lora-scale=[the weight of the adapter before it]:weight:' \
        '*--merge=[a model to merge in]:model:_files' \
        '*--merge-weight=[the weight of the model before it]:weight:' \
        '--merge-method=[how to merge]:method:(linear slerp ties)' \
        '--merge-density=[the share of each difference that ties keeps]:density:' \
        '--minus=[a model to subtract]:base:_files' \
        '--quantize=[show a GGUF of that mix]:mix:_weightfs_mixes' \
        '--imatrix=[an importance matrix]:file:_files' \
        '*--tensor-type=[the type of some tensors]:PATTERN=TYPE:' \
        '*--only=[take only these tensors]:glob:' \
        '*--exclude=[leave these tensors out]:glob:' \
        '*--set=[change or add a key]:KEY=VALUE:' \
        '*--set-file=[set a key from a file]:KEY=FILE:' \
        '*--unset=[remove a key]:key:' \
        '*-o+[options]:option:_weightfs_options' '1: :_weightfs_first' $own
}

_weightfs "$@"
