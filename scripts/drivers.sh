# Sourced after setup.sh. Other vendors' Vulkan drivers, on a machine that has none of their GPUs.
#
# Mesa's drm-shims stand in for the kernel, so that a driver reports its GPU and compiles for it, but executes nothing.
# They come from Debian unstable, and are unpacked with their own C library; nothing is installed.

mesa=$cache/latite/mesa

# Usage: debian SUITE ARCHITECTURE ARGUMENT...    apt-get on a system that has no package yet.
debian() {
    local root=$mesa/apt/$1-$2 keyring=/usr/share/keyrings/debian-archive-keyring.gpg
    local apt=(apt-get -qq -o "Dir::State=$root" -o "Dir::State::status=$root/status" -o "Dir::Cache=$root"
        -o "Dir::Etc::SourceList=$root/sources.list" -o "Dir::Etc::SourceParts=$root/none"
        -o "APT::Architecture=$2" -o "APT::Architectures=$2" -o "APT::Sandbox::User=$(id -un)")
    if [ ! -e "$root/updated" ]; then
        [ -e "$keyring" ] || from_apt "$keyring=debian-archive-keyring"
        mkdir -p "$root"/{lists,archives}/partial "$root/none"
        touch "$root/status"
        printf "%s [signed-by=$keyring] ${DEBIAN_MIRROR:-http://deb.debian.org/debian} $1 main\n" deb deb-src >"$root/sources.list"
        "${apt[@]}" update --error-on=any
        touch "$root/updated"
    fi
    "${apt[@]}" "${@:3}"
}

# Usage: unpack_debian ARCHITECTURE PACKAGE...    With all that they need, into $mesa/ARCHITECTURE.
unpack_debian() {
    local package archives=$mesa/apt/sid-$1/archives
    say "unpacking from Debian into $mesa/$1: ${*:2}"
    debian sid "$1" install --download-only --no-install-recommends "${@:2}" >/dev/null
    for package in "$archives"/*.deb; do
        dpkg-deb --extract "$package" "$mesa/$1"
    done
    rm "$archives"/*.deb
}

# Debian packages every shim but Intel's. That of the stable release needs few enough sources to build by hand.
build_intel_shim() (
    say "building Mesa's shim for Intel GPUs"
    rm -rf "$mesa/source"
    mkdir -p "$mesa/source"
    cd "$mesa/source"
    debian trixie amd64 source --download-only mesa >/dev/null
    debian sid amd64 download libdrm-dev
    dpkg-deb --extract libdrm-dev_*.deb .
    tar --extract --file mesa_*.orig.tar.xz --strip-components 1 --wildcards --no-wildcards-match-slash \
        '*/include' '*/src/'{c11,drm-shim,util,'compiler/shader_*.h'} '*/src/intel/'{common,dev,isl,tools}
    "$PY" -m pip install --quiet --no-warn-conflicts --root-user-action ignore --target generators mako pyyaml
    export PYTHONPATH=$PWD/generators
    cd src
    "$PY" intel/dev/gen_wa_helpers.py intel/dev/{mesa_defs.json,intel_wa.h,intel_wa.c}
    "$PY" intel/dev/intel_device_info_gen_h.py intel/dev/intel_device_info_gen.h
    "$PY" util/format/u_format_table.py util/format/u_format.yaml --enums >util/format/u_format_gen.h
    # What the shim links to and does not need: logging, debug flags, and devices described in JSON.
    cat >unused.c <<'C'
void mesa_log(void) {}
void mesa_log_v(void) {}
unsigned long intel_debug;
unsigned long intel_simd;
int intel_device_info_from_json(void) { return 0; }
C
    local have=(ENDIAN_H FUNC_ATTRIBUTE_{PACKED,VISIBILITY} LINUX_FUTEX_H MEMFD_CREATE PTHREAD SECURE_GETENV STRUCT_TIMESPEC)
    cc -shared -fPIC -O1 -w -fvisibility=hidden -f{data,function}-sections -Wl,--gc-sections \
        "${have[@]/#/-DHAVE_}" -D_GNU_SOURCE -DMAJOR_IN_SYSMACROS -DNDEBUG -DUSE_GCC_ATOMIC_BUILTINS \
        -I. -Iintel -Iintel/dev -I../include -I../usr/include -I../usr/include/libdrm \
        unused.c c11/impl/{threads_posix,time}.c drm-shim/{device,drm_shim}.c intel/tools/intel_noop_drm_shim.c \
        intel/dev/{intel_wa,intel_device_info,i915/intel_device_info}.c \
        util/{anon_file,futex,hash_table,os_misc,ralloc,set,simple_mtx,u_call_once,u_debug,u_printf,vma}.c \
        -o "$mesa/amd64/usr/lib/x86_64-linux-gnu/libintel_noop_drm_shim.so" -ldl -lpthread
    rm -rf "$mesa/source"
)

# About 450 MB. It needs need_python first.
need_mesa() {
    [ ! -e "$mesa/amd64/complete" ] || return 0
    [ "$(uname -m)" = x86_64 ] && type -P apt-get >/dev/null || fail "other vendors' drivers need x86-64, and apt-get"
    from_apt xz=xz-utils
    rm -rf "$mesa/apt"
    unpack_debian amd64 mesa-vulkan-drivers mesa-drm-shim
    build_intel_shim
    touch "$mesa/amd64/complete"
}

# Usage: on_driver DRIVER PROGRAM [ARGUMENT...]    docs/targets.md lists the drivers. Those of GPUs need need_mesa.
on_driver() (
    local name=${1%%:*} model=${1#*:} libraries=$mesa/amd64/usr/lib/x86_64-linux-gnu icd shim
    export LATITE_PIPELINE_CACHE=off MESA_SHADER_CACHE_DISABLE=true
    case $name in
    lavapipe)
        # It offers its 8x8 matrices at every width, and crashes on them at 16.
        [ "$model" = 8 ] || export LATITE_DISABLE=cooperativeMatrix
        # At 16 it also crashes on doubles.
        [ "$model" != 16 ] || LATITE_DISABLE+=,shaderFloat64
        VK_DRIVER_FILES=$VK_ADD_DRIVER_FILES LP_NATIVE_VECTOR_WIDTH=$((32 * model)) exec "${@:2}"
        ;;
    swiftshader) VK_DRIVER_FILES=$(need_swiftshader) exec "${@:2}" ;;
    adreno) icd=freedreno shim=freedreno && export FD_GPU_ID=$model ;;
    amd) icd=radeon shim=amdgpu && export AMDGPU_GPU_ID=$model ;;
    apple) icd=asahi shim=asahi ;;
    intel) icd=intel shim=intel && export INTEL_STUB_GPU_PLATFORM=$model ;;
    *) fail "there is no driver \`$1\`; docs/targets.md lists them" ;;
    esac
    VK_DRIVER_FILES=$mesa/amd64/usr/share/vulkan/icd.d/${icd}_icd.json LATITE_COMPILE_ONLY=1 \
        exec "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" \
        --preload "$libraries/lib${shim}_noop_drm_shim.so" "${@:2}"
)

# Prints the manifest of the SwiftShader that comes with Chromium or Chrome.
need_swiftshader() {
    local folder
    for folder in /opt/google/chrome /usr/lib/chromium; do
        [ -e "$folder/vk_swiftshader_icd.json" ] && break
    done
    [ -e "$folder/vk_swiftshader_icd.json" ] || from_apt "$folder/vk_swiftshader_icd.json=chromium-common"
    echo "$folder/vk_swiftshader_icd.json"
}
