<!-- An all-reduce among four ranks in two steps: each adds in its neighbour's buffer, then the other pair's sum. -->
<algo name="butterfly" coll="allreduce" ngpus="4" nchunksperloop="1" proto="LL">
  <gpu id="0">
    <tb id="0" send="1" recv="1">
      <step s="0" type="s" srcbuf="i" srcoff="0" cnt="1"/>
      <step s="1" type="rrc" srcbuf="i" srcoff="0" dstbuf="s" dstoff="0" cnt="1"/>
    </tb>
    <tb id="1" send="2" recv="2">
      <step s="0" type="s" srcbuf="s" srcoff="0" cnt="1" depid="0" deps="1"/>
      <step s="1" type="rrc" srcbuf="s" srcoff="0" dstbuf="o" dstoff="0" cnt="1"/>
    </tb>
  </gpu>
  <gpu id="1">
    <tb id="0" send="0" recv="0">
      <step s="0" type="s" srcbuf="i" srcoff="0" cnt="1"/>
      <step s="1" type="rrc" srcbuf="i" srcoff="0" dstbuf="s" dstoff="0" cnt="1"/>
    </tb>
    <tb id="1" send="3" recv="3">
      <step s="0" type="s" srcbuf="s" srcoff="0" cnt="1" depid="0" deps="1"/>
      <step s="1" type="rrc" srcbuf="s" srcoff="0" dstbuf="o" dstoff="0" cnt="1"/>
    </tb>
  </gpu>
  <gpu id="2">
    <tb id="0" send="3" recv="3">
      <step s="0" type="s" srcbuf="i" srcoff="0" cnt="1"/>
      <step s="1" type="rrc" srcbuf="i" srcoff="0" dstbuf="s" dstoff="0" cnt="1"/>
    </tb>
    <tb id="1" send="0" recv="0">
      <step s="0" type="s" srcbuf="s" srcoff="0" cnt="1" depid="0" deps="1"/>
      <step s="1" type="rrc" srcbuf="s" srcoff="0" dstbuf="o" dstoff="0" cnt="1"/>
    </tb>
  </gpu>
  <gpu id="3">
    <tb id="0" send="2" recv="2">
      <step s="0" type="s" srcbuf="i" srcoff="0" cnt="1"/>
      <step s="1" type="rrc" srcbuf="i" srcoff="0" dstbuf="s" dstoff="0" cnt="1"/>
    </tb>
    <tb id="1" send="1" recv="1">
      <step s="0" type="s" srcbuf="s" srcoff="0" cnt="1" depid="0" deps="1"/>
      <step s="1" type="rrc" srcbuf="s" srcoff="0" dstbuf="o" dstoff="0" cnt="1"/>
    </tb>
  </gpu>
</algo>
