/* clang ignores these attributes of a kernel. As annotations, they reach its IR under the names
   that they have in PTX. */
#undef __maxnreg__
#undef __cluster_dims__
#undef __block_size__

#define __proteus_ptx(...) __attribute__((annotate("proteus." __VA_ARGS__)))
#define __proteus_items(...) __VA_ARGS__
#define __proteus_block_size(block, cluster, ...)                                                  \
    __proteus_ptx("blocksareclusters") __proteus_ptx("reqntid", __proteus_items block)             \
        __proteus_ptx("reqnctapercluster" __proteus_cluster cluster)
#define __proteus_cluster(...) __VA_OPT__(, ) __VA_ARGS__

#define __maxnreg__(count) __proteus_ptx("maxnreg", count)
#define __cluster_dims__(...)                                                                      \
    __proteus_ptx("explicitcluster") __VA_OPT__(__proteus_ptx("reqnctapercluster", __VA_ARGS__))
#define __block_size__(...) __proteus_block_size(__VA_ARGS__, (), )
