; The corners of LLVM's syntax that compilers seldom write.
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
target triple = "x86_64-unknown-linux-gnu"

module asm ".globl \22odd name\22"

%"struct.a = b" = type { i8, <{ i16, [3 x double] }>, {} }
%hidden = type opaque
%pair = type { i32, { float, ptr } }

$shared = comdat any
$"other one" = comdat largest

@text = private unnamed_addr constant [14 x i8] c"@no %name; \22\0A\FF", section ".a,b", align 1
@"caf\C3\A9" = internal thread_local(initialexec) global i32 -7, comdat($"other one"), !note !1
@device = addrspace(1) externally_initialized global %"struct.a = b" zeroinitializer #2
@outside = extern_weak global %hidden
@packed = constant <{ i8, ptr }> <{ i8 1, ptr getelementptr inbounds nuw inrange(-8, 8) (i8, ptr @text, i64 8) }>
@labels = constant [1 x ptr] [ptr blockaddress(@jumps, %there)]
@distance = constant i32 trunc (i64 sub (i64 ptrtoint (ptr dso_local_equivalent @shared to i64), i64 ptrtoint (ptr @text to i64)) to i32)
@floats = constant { x86_fp80, fp128, half, <2 x float> } { x86_fp80 0xK3FFF8000000000000000, fp128 0xL00000000000000003FFF000000000000, half 0xH3C00, <2 x float> splat (float -1.5e+00) }
@0 = private constant i1 true
@same = weak alias i32 (ptr, ...), ptr @variadic
@part = alias i8, getelementptr (i8, ptr @text, i64 1)
@chosen = ifunc void (), ptr @resolver

define ptr @resolver() prefix i32 1 {
  ret ptr no_cfi @shared
}

define linkonce_odr hidden fastcc void @shared() unnamed_addr #0 section "s" comdat align 16 {
  fence syncscope("singlethread") seq_cst
  ret void
}

define i32 @variadic(ptr %list, ...) {
  %next = va_arg ptr %list, i32
  %r = musttail call i32 (ptr, ...) @variadic(ptr %list, ...)
  ret i32 %r
}

define i32 @jumps(i32 %0, ptr %"a b") {
  switch i32 %0, label %2 [
    i32 1, label %there
    i32 -2, label %"odd label"
  ], !prof !2
2:
  %round = phi i32 [ 0, %1 ], [ %round, %2 ]
  indirectbr ptr %"a b", [label %there, label %2]
there:
  %n = phi i32 [ 0, %1 ], [ %round, %2 ], [ %m, %"odd label" ]
  ret i32 %n
"odd label":
  %m = callbr i32 asm sideeffect "jmp ${1:l} # {%eax} @here", "=r,!i"() to label %done [label %there]
done:
  unreachable
}

declare i32 @__gxx_personality_v0(...)
declare !note !1 noundef range(i32 0, 5) i32 @throws(ptr byval(%pair) align 8 "key"="v, w", i8 signext)

define void @catches(ptr sret(%pair) captures(none) initializes((0, 4), (8, 12)) %out) personality ptr @__gxx_personality_v0 {
  %room = alloca %pair, i64 2, align 8
  %r = invoke noundef i32 @throws(ptr byval(%pair) align 8 %room, i8 signext -1) #1 [ "deopt"(i32 1, ptr %out), "empty"() ]
          to label %cleanup unwind label %catch, !note !1
cleanup:
  %whole = load volatile %pair, ptr %room, align 8
  %inner = extractvalue %pair %whole, 1, 0
  %again = insertvalue %pair %whole, float %inner, 1, 0
  store %pair %again, ptr %out, align 8
  ret void
catch:
  %caught = landingpad { ptr, i32 }
          cleanup
          catch ptr @text
          filter [1 x ptr] [ptr @outside]
  resume { ptr, i32 } %caught
}

define <4 x i1> @vectors(<4 x float> %v, ptr addrspace(3) %p, <4 x i64> %at) strictfp {
  %all = getelementptr float, ptr addrspace(3) %p, <4 x i64> %at
  %one = extractelement <4 x ptr addrspace(3)> %all, i32 0
  %old = atomicrmw volatile fadd ptr addrspace(3) %one, float 1.0 syncscope("agent") acq_rel, align 4
  %swap = cmpxchg weak ptr addrspace(3) %p, i32 0, i32 1 acquire monotonic, align 4
  %seen = load atomic i32, ptr addrspace(3) %p syncscope("block") unordered, align 4, !range !{i32 0, i32 9}
  %sum = call float @llvm.experimental.constrained.fadd.f32(float %old, float %old, metadata !"round.dynamic", metadata !"fpexcept.strict") strictfp
  %with = insertelement <4 x float> %v, float %sum, i64 1
  %half = shufflevector <4 x float> %with, <4 x float> poison, <2 x i32> <i32 0, i32 poison>
  %less = fneg fast <2 x float> %half
  %kept = freeze <2 x float> %less
  %test = fcmp nnan ult <4 x float> %with, zeroinitializer
  ret <4 x i1> %test
}

attributes #0 = { alignstack=8 memory(argmem: read, errnomem: write) uwtable(sync) "empty" "k"="\01x" }
attributes #1 = { allocsize(1) cold }
attributes #2 = { "data-section"="d" }

!names = !{!0}
!0 = !{ptr @shared, !"has @shared, in text"}
!1 = !{}
!2 = !{!"branch_weights", i32 1, i32 2, i32 3}
