#include "core/formats/pytorch/known_globals.h"

/*
 * A row stands for each of its names in each of its modules. It has no wildcards, since a name with
 * dots in it can reach any function from a harmless module.
 */
static const struct {
    const char *modules;
    const char *names;
} known[] = {
    /* torch.load(weights_only=True) allows these, as of torch 2.13. */
    {"_codecs", "encode"},
    {"builtins __builtin__", "bytearray complex set"},
    {"collections", "Counter OrderedDict"},
    {"torch torch.cuda",
     "BFloat16Storage BoolStorage ByteStorage CharStorage DoubleStorage FloatStorage "
     "HalfStorage IntStorage LongStorage ShortStorage ComplexDoubleStorage ComplexFloatStorage "
     "BoolTensor"},
    {"torch torch.cuda torch.sparse torch.cuda.sparse",
     "BFloat16Tensor ByteTensor CharTensor DoubleTensor FloatTensor HalfTensor IntTensor "
     "LongTensor ShortTensor"},
    {"torch",
     "QInt8Storage QInt32Storage QUInt8Storage QUInt2x4Storage QUInt4x2Storage Size Tensor "
     "device bool bfloat16 float16 float32 float64 complex32 complex64 complex128 "
     "float4_e2m1fn_x2 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu "
     "int1 int2 int3 int4 int5 int6 int7 int8 int16 int32 int64 uint1 uint2 uint3 uint4 uint5 "
     "uint6 uint7 uint8 uint16 uint32 uint64 qint8 qint32 quint8 quint2x4 quint4x2 bits8 bits16 "
     "bits1x8 bits2x4 bits4x2 per_channel_affine per_channel_affine_float_qparams "
     "per_channel_symmetric per_tensor_affine per_tensor_symmetric"},
    {"torch._tensor", "_rebuild_from_type_v2"},
    {"torch._utils",
     "_rebuild_device_tensor_from_cpu_tensor _rebuild_device_tensor_from_numpy "
     "_rebuild_meta_tensor_no_storage _rebuild_nested_tensor _rebuild_parameter "
     "_rebuild_parameter_with_state _rebuild_qtensor _rebuild_sparse_tensor _rebuild_tensor "
     "_rebuild_tensor_v2 _rebuild_tensor_v3 _rebuild_wrapper_subclass"},
    {"torch.nn.parameter", "Parameter"},
    {"torch.serialization", "_get_layout"},
    {"torch.storage", "TypedStorage UntypedStorage"},

    /* It also allows these, once their package is imported. */
    {"torch._dynamo.decorators", "_DimRange"},
    {"torch.nested._internal.nested_tensor", "NestedTensor _rebuild_njt"},
    {"torch.distributed._mesh_layout", "_FlatLayout _MeshLayout"},
    {"torch.distributed.device_mesh", "DeviceMesh"},
    {"torch.distributed.tensor torch.distributed._tensor.api", "DTensor"},
    {"torch.distributed.tensor._dtensor_spec torch.distributed.tensor.placement_types "
     "torch.distributed._tensor.placement_types",
     "DTensorSpec ShardOrderEntry TensorMeta Partial Replicate Shard _StridedShard"},
    {"torchao.quantization",
     "Float8Tensor Int4Tensor Int4TilePackedTo4dTensor Int8Tensor IntxUnpackedToInt8Tensor"},
    {"torchao.quantization.granularity", "PerBlock PerRow PerTensor"},
    {"torchao.quantization.quant_primitives", "MappingType ZeroPointDomain"},
    {"torchao.quantization.quantize_.common.kernel_preference", "KernelPreference"},
    {"torchao.quantization.quantize_.workflows.float8.float8_tensor",
     "QuantizeTensorToFloat8Kwargs"},
    {"torchao.quantization.quantize_.workflows.int8.int8_tensor", "QuantizeTensorToInt8Kwargs"},
    {"torchao.quantization.quantize_.workflows.nf4.nf4_tensor torchao.dtypes.nf4tensor",
     "NF4Tensor"},
    {"torchao.prototype.mx_formats.mx_tensor", "MXTensor"},
    {"torchao.prototype.mx_formats.nvfp4_tensor", "NVFP4Tensor"},
    {"torchao.float8.inference", "Float8MMConfig"},

    /* These make up the other classes that weightfs reads. */
    {"builtins __builtin__",
     "bool bytes dict float frozenset int list long object str tuple unicode"},
    {"copyreg copy_reg", "_reconstructor"},
    {"collections", "defaultdict"},
    {"argparse", "Namespace"},
    {"types", "SimpleNamespace"},
    {"deepspeed.runtime.zero.config", "ZeroStageEnum"},
    {"deepspeed.runtime.fp16.loss_scaler", "DynamicLossScaler LossScaler"},
    {"deepspeed.utils.tensor_fragment", "fragment_address"},
    {"numpy", "dtype ndarray"},
    {"numpy.core.multiarray numpy._core.multiarray", "_reconstruct scalar"},
    {"numpy.core.numeric numpy._core.numeric", "_frombuffer"},
    {"omegaconf.base", "ContainerMetadata Metadata"},
    {"omegaconf.dictconfig", "DictConfig"},
    {"omegaconf.listconfig", "ListConfig"},
    {"omegaconf.nodes",
     "AnyNode BooleanNode BytesNode EnumNode FloatNode IntegerNode PathNode StringNode"},
    {"typing", "Any"},
    {"torch._tensor torch.tensor", "_rebuild_from_type"},
    {"torch torch._C", "ScriptObject"},
    {"torch.jit._pickle",
     "build_boollist build_doublelist build_intlist build_tensor_from_id build_tensorlist "
     "restore_type_tag"},
};

/* A model often keeps the class of a layer as an attribute, as ResNet does in _norm_layer. */
static const char layer_modules[] =
    "activation batchnorm container conv dropout instancenorm linear module normalization "
    "pooling sparse";

/* These are the top-level modules of Python 3.11, and a few of Python 2. */
static const char python_modules[] =
    "__builtin__ abc aifc antigravity argparse array ast asynchat asyncio asyncore atexit "
    "audioop base64 bdb binascii bisect builtins bz2 cPickle cProfile calendar cgi cgitb chunk "
    "cmath cmd code codecs codeop collections colorsys commands compileall concurrent "
    "configparser contextlib contextvars copy copy_reg copyreg crypt csv ctypes curses "
    "dataclasses datetime dbm decimal difflib dis distutils doctest email encodings ensurepip "
    "enum errno faulthandler fcntl filecmp fileinput fnmatch fractions ftplib functools gc "
    "genericpath getopt getpass gettext glob graphlib grp gzip hashlib heapq hmac html http "
    "idlelib imaplib imghdr imp importlib inspect io ipaddress itertools json keyword lib2to3 "
    "linecache locale logging lzma mailbox mailcap marshal math mimetypes mmap modulefinder "
    "msilib msvcrt multiprocessing netrc nis nntplib nt ntpath nturl2path numbers opcode "
    "operator optparse os ossaudiodev pathlib pdb pickle pickletools pipes pkgutil platform "
    "plistlib popen2 poplib posix posixpath pprint profile pstats pty pwd py_compile pyclbr "
    "pydoc pydoc_data pyexpat queue quopri random re readline reprlib resource rlcompleter "
    "runpy sched secrets select selectors shelve shlex shutil signal site smtpd smtplib sndhdr "
    "socket socketserver spwd sqlite3 sre_compile sre_constants sre_parse ssl stat statistics "
    "string stringprep struct subprocess sunau symtable sys sysconfig syslog tabnanny tarfile "
    "telnetlib tempfile termios textwrap this threading time timeit tkinter token tokenize "
    "tomllib trace traceback tracemalloc tty turtle turtledemo types typing unicodedata "
    "unittest urllib uu uuid venv warnings wave weakref webbrowser winreg winsound wsgiref "
    "xdrlib xml xmlrpc zipapp zipfile zipimport zlib zoneinfo";

static bool has_word(const char *words, struct wf_str word)
{
    for (struct wf_str rest = wf_str_of(words); rest.bytes > 0;)
        if (wf_str_equal(wf_str_take_until(&rest, ' '), word))
            return true;
    return false;
}

bool wf_global_is_known(struct wf_str global)
{
    /* TorchScript's classes are defined in the archive, and Python has no such module. */
    if (wf_str_starts_with(global, "__torch__."))
        return true;
    const char *dot = memrchr(global.data, '.', global.bytes);
    struct wf_str module = {global.data, (size_t)(dot - global.data)};
    struct wf_str name = wf_str_from(global, module.bytes + 1);
    for (size_t i = 0; i < WF_COUNT(known); i++)
        if (has_word(known[i].modules, module) && has_word(known[i].names, name))
            return true;
    bool is_class = name.bytes > 0 && name.data[0] >= 'A' && name.data[0] <= 'Z';
    return is_class && wf_str_strip_prefix(&module, "torch.nn.modules.") &&
           has_word(layer_modules, module);
}

bool wf_global_is_pythons(struct wf_str global)
{
    struct wf_str package = wf_str_take_until(&global, '.');
    bool is_private = wf_str_starts_with(package, "_") && !wf_str_starts_with(package, "__");
    return is_private || has_word(python_modules, package);
}
