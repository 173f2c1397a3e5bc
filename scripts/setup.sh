# Sourced by the other scripts. Each function installs what is missing, and says so; only from_apt leaves ~/.cache.

cache=${XDG_CACHE_HOME:-$HOME/.cache}
vulkan=$cache/latite/vulkan
torch=$cache/latite-torch

say() {
    echo "latite: $*" >&2
}

fail() {
    say "$*"
    exit 1
}

# Prints a conda client: the machine's own, or else a private micromamba.
conda_client() {
    local name client=$cache/latite/bin/micromamba platform=linux-64
    for name in micromamba mamba conda; do
        type -P "$name" && return
    done
    if [ ! -x "$client" ]; then
        [ "$(uname -m)" = x86_64 ] || platform=linux-$(uname -m)
        say "downloading micromamba, a package installer, to $client"
        mkdir -p "${client%/*}"
        curl -fsSL -o "$client.part" \
            "https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-$platform" ||
            fail "the download failed; put micromamba, mamba or conda on PATH and run this again"
        chmod +x "$client.part"
        mv "$client.part" "$client"
    fi
    echo "$client"
}

# Usage: from_conda_forge FOLDER PACKAGE...
from_conda_forge() {
    local folder=$1 client action=create
    shift
    [ "$(uname -s)" = Linux ] || fail "these scripts are for Linux; elsewhere, run \`cargo run --release -- demo\`"
    client=$(conda_client) || exit
    [ -e "$folder/conda-meta/history" ] && action=install
    say "installing from conda-forge into $folder: $*"
    "$client" "$action" --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "$@" >&2
}

need_rust() {
    type -P cargo >/dev/null || fail "Rust is missing; install it from https://rustup.rs"
    from_apt cc=gcc c++=g++
}

# shaderc, the Vulkan loader, the validation layers, and lavapipe: a driver that runs on the CPU and has cooperative
# matrices. The machine's own GPUs stay visible.
need_vulkan() {
    local file
    for file in libshaderc.so libvulkan.so.1 libvulkan_lvp.so libVkLayer_khronos_validation.so; do
        [ -e "$vulkan/lib/$file" ] || from_conda_forge "$vulkan" \
            'shaderc>=2025.3' 'mesa-lavapipe>=26.2' libvulkan-loader vulkan-validation-layers vulkan-tools
    done
    # Only the loader goes on the library path, with the C++ runtime that lavapipe needs, so that little is shadowed.
    # The layer is therefore named in full.
    mkdir -p "$vulkan/loader"
    ln -sf ../lib/libvulkan.so.1 ../lib/libstdc++.so.6 "$vulkan/loader/"
    sed "s|\"libVkLayer|\"$vulkan/lib/libVkLayer|" "$vulkan/share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json" \
        >"$vulkan/loader/validation.json"
    export LD_LIBRARY_PATH=$vulkan/loader${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} VK_LAYER_PATH=$vulkan/loader
    export VK_ADD_DRIVER_FILES=$vulkan/share/vulkan/icd.d/lvp_icd.$(uname -m).json
    export SHADERC_LIB_DIR=$vulkan/lib PATH=$PATH:$vulkan/bin
}

# Python with CPU-only PyTorch, ONNX Runtime, ExecuTorch and the test tools: about 2 GB.
need_python() {
    export PY=$torch/bin/python
    if ! cmp -s scripts/requirements.txt "$torch/requirements.txt"; then
        [ -x "$torch/bin/torchrun" ] || from_conda_forge "$torch" python=3.12 pytorch-cpu=2.13 torchvision pip
        say "installing scripts/requirements.txt from PyPI into $torch"
        "$PY" -m pip install --quiet --requirement scripts/requirements.txt
        # It asks for another PyTorch, and for the tools of backends that are not used here.
        "$PY" -m pip install --quiet --no-deps executorch==1.6.0
        cp scripts/requirements.txt "$torch/"
    fi
}

# Usage: from_apt COMMAND=PACKAGE...    Installs the package of each command that is missing.
from_apt() {
    local pair packages=() sudo=()
    for pair in "$@"; do
        type -P "${pair%=*}" >/dev/null || packages+=("${pair#*=}")
    done
    [ ${#packages[@]} -gt 0 ] || return 0
    type -P apt-get >/dev/null || fail "install these with your package manager, and run this again: ${packages[*]}"
    [ "$(id -u)" = 0 ] || sudo=(sudo)
    say "installing with apt-get: ${packages[*]}"
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${packages[@]}" >/dev/null
}
